#include "binary/split_dwarf.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>

#include "binary/dwarf_names.h"
#include "binary/dwarf_package.h"

/* The files of a build are all there or, as on most servers, none is. */
#define MAX_MISSES_IN_A_ROW 32

#define ADDRESS_BYTES 8
#define OFFSET_BYTES 4
#define RANGE_LISTS_HEADER_BYTES 12

typedef struct SplitUnit {
    ElfFile *own_file; /* NULL if it is in the package */
    Dwarf *dwarf;
    Dwarf_Half version;
    uint64_t base_address;
    Cursor dies, addresses, range_lists;
} SplitUnit;

struct SplitDwarf {
    ElfFile *holder;
    DebugFinder *finder;
    bool has_sought_package;
    DwarfPackage *package;
    unsigned misses_in_a_row;
    SplitUnit unit;
};

SplitDwarf *split_dwarf_new(ElfFile *holder, DebugFinder *finder)
{
    SplitDwarf *split = malloc(sizeof *split);
    if (split)
        *split = (SplitDwarf){.holder = holder, .finder = finder};
    return split;
}

static void close_unit(SplitUnit *unit)
{
    dwarf_end(unit->dwarf);
    elf_file_free(unit->own_file);
    *unit = (SplitUnit){0};
}

void split_dwarf_free(SplitDwarf *split)
{
    if (!split)
        return;
    close_unit(&split->unit);
    dwarf_package_free(split->package);
    free(split);
}

/* Opens the file's unit with this id. A file that was built again since has another. */
static bool open_in(SplitUnit *unit, ElfFile *file, uint64_t id, Dwarf_Die *ret)
{
    elf_file_unpack_dwarf(file);
    Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    uint8_t type, offset_bytes;
    uint64_t found_id;
    for (Dwarf_CU *each = NULL; dwarf && dwarf_get_units(dwarf, each, &each, NULL, NULL, NULL, NULL) == 0;) {
        if (dwarf_cu_info(each, &unit->version, &type, ret, NULL, &found_id, NULL, &offset_bytes) != 0 ||
            type != DW_UT_split_compile || found_id != id || offset_bytes != OFFSET_BYTES)
            continue;
        unit->dwarf = dwarf;
        unit->dies = elf_file_section_bytes(file, ".debug_info.dwo", NULL);
        unit->range_lists = elf_file_section_bytes(file, ".debug_rnglists.dwo", NULL);
        return true;
    }
    dwarf_end(dwarf);
    return false;
}

static bool open_in_package(SplitDwarf *split, uint64_t id, Dwarf_Die *ret)
{
    if (!split->has_sought_package)
        split->package = dwarf_package_find(split->finder);
    split->has_sought_package = true;
    ElfFile *file = split->package ? dwarf_package_select(split->package, id) : NULL;
    return file && open_in(&split->unit, file, id, ret);
}

static bool open_by_name(SplitDwarf *split, const char *name, uint64_t id, Dwarf_Die *ret)
{
    SCOPED(fds_release) IntArray fds = {0};
    split->finder->find(split->finder, "", name, &fds);
    ARRAY_EACH(fd, &fds) {
        AUTO(elf_file_free) ElfFile *file = NULL;
        Error ignored;
        if (elf_file_open(TAKE_FD(*fd), &file, &ignored) == 0 && open_in(&split->unit, file, id, ret)) {
            split->unit.own_file = TAKE(file);
            return true;
        }
    }
    return false;
}

/* Where the compiler left it, or else beside the binary. */
static bool open_own_file(SplitDwarf *split, const char *directory, const char *name, uint64_t id, Dwarf_Die *ret)
{
    if (split->misses_in_a_row == MAX_MISSES_IN_A_ROW)
        return false;
    char path[PATH_MAX];
    if (name[0] == '/' || !directory)
        snprintf(path, sizeof path, "%s", name);
    else
        snprintf(path, sizeof path, "%s/%s", directory, name);
    bool is_found = open_by_name(split, path, id, ret) || open_by_name(split, path_base(name), id, ret);
    split->misses_in_a_row = is_found ? 0 : split->misses_in_a_row + 1;
    return is_found;
}

static Cursor skip(Cursor bytes, uint64_t count)
{
    cursor_take(&bytes, count);
    return bytes;
}

/* The skeleton's part of a section, which starts at the offset that an attribute gives. */
static Cursor part_of(ElfFile *holder, const char *section, Dwarf_Die *skeleton, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word offset = 0;
    if (dwarf_attr(skeleton, attribute, &found) && dwarf_formudata(&found, &offset) != 0)
        return (Cursor){.failed = true};
    return skip(elf_file_section_bytes(holder, section, NULL), offset);
}

bool split_dwarf_open_unit(SplitDwarf *split, Dwarf_Die *skeleton, Dwarf_Die *ret_unit)
{
    SplitUnit *unit = &split->unit;
    close_unit(unit);
    uint8_t type;
    uint64_t id;
    if (!split->finder || dwarf_cu_info(skeleton->cu, NULL, &type, NULL, NULL, &id, NULL, NULL) != 0 ||
        type != DW_UT_skeleton)
        return false;
    const char *name = dwarf_string_of(skeleton, DW_AT_dwo_name) ?: dwarf_string_of(skeleton, DW_AT_GNU_dwo_name);
    const char *directory = dwarf_string_of(skeleton, DW_AT_comp_dir);
    if (!name || (!open_in_package(split, id, ret_unit) && !open_own_file(split, directory, name, id, ret_unit)))
        return false;

    if (dwarf_lowpc(skeleton, &unit->base_address) != 0)
        unit->base_address = 0;
    if (unit->version >= 5) {
        unit->addresses = part_of(split->holder, ".debug_addr", skeleton, DW_AT_addr_base);
    } else {
        unit->addresses = part_of(split->holder, ".debug_addr", skeleton, DW_AT_GNU_addr_base);
        unit->range_lists = part_of(split->holder, ".debug_ranges", skeleton, DW_AT_GNU_ranges_base);
    }
    return true;
}

/* An item of a table. 0 if there is none, which is also the address of discarded code. */
static uint64_t item_at(Cursor table, uint64_t index, size_t item_bytes)
{
    if (index > UINT32_MAX)
        return 0;
    Cursor item = skip(table, index * item_bytes);
    return item.failed ? 0 : cursor_fixed(&item, item_bytes);
}

static uint64_t next_indexed_address(const SplitUnit *unit, Cursor *list)
{
    return item_at(unit->addresses, cursor_varint(list), ADDRESS_BYTES);
}

/* DWARF 5, section 2.17.3. */
static int read_range_list(const SplitUnit *unit, Cursor list, AddressRanges *out)
{
    uint64_t base = unit->base_address;
    while (cursor_has_more(&list)) {
        AddressRange range;
        switch (cursor_fixed(&list, 1)) {
        case DW_RLE_base_addressx:
            base = next_indexed_address(unit, &list);
            continue;
        case DW_RLE_startx_endx:
            range.low = next_indexed_address(unit, &list);
            range.high = next_indexed_address(unit, &list);
            break;
        case DW_RLE_startx_length:
            range.low = next_indexed_address(unit, &list);
            range.high = range.low + cursor_varint(&list);
            break;
        case DW_RLE_offset_pair:
            range.low = base + cursor_varint(&list);
            range.high = base + cursor_varint(&list);
            if (!base)
                continue;
            break;
        default: /* the end. The other kinds have addresses, which a split unit cannot hold */
            return 0;
        }
        if (!list.failed && ARRAY_PUSH(out, range) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* DWARF 4, section 2.17.3. */
static int read_range_pairs(const SplitUnit *unit, Cursor list, AddressRanges *out)
{
    uint64_t base = unit->base_address;
    while (cursor_has_more(&list)) {
        uint64_t low = cursor_fixed(&list, ADDRESS_BYTES);
        uint64_t high = cursor_fixed(&list, ADDRESS_BYTES);
        if (list.failed || (!low && !high))
            break;
        if (low == UINT64_MAX)
            base = high;
        else if (ARRAY_PUSH(out, (AddressRange){base + low, base + high}) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* libdw would check the attribute's value against sections that only the binary has, so it is read here. */
static int read_ranges(const SplitUnit *unit, const Dwarf_Attribute *attribute, AddressRanges *out)
{
    Cursor value = skip(unit->dies, (uintptr_t)attribute->valp - (uintptr_t)unit->dies.at);
    if (value.failed)
        return 0;
    if (attribute->form == DW_FORM_rnglistx) {
        Cursor offsets = skip(unit->range_lists, RANGE_LISTS_HEADER_BYTES);
        uint64_t offset = item_at(offsets, cursor_varint(&value), OFFSET_BYTES);
        return offset ? read_range_list(unit, skip(offsets, offset), out) : 0;
    }
    Cursor list = skip(unit->range_lists, cursor_fixed(&value, OFFSET_BYTES));
    return unit->version >= 5 ? read_range_list(unit, list, out) : read_range_pairs(unit, list, out);
}

int split_dwarf_ranges(const SplitDwarf *split, Dwarf_Die *die, AddressRanges *out)
{
    Dwarf_Attribute attribute;
    if (dwarf_attr(die, DW_AT_ranges, &attribute))
        return read_ranges(&split->unit, &attribute, out);

    Dwarf_Word index, size;
    if (dwarf_formudata(dwarf_attr(die, DW_AT_low_pc, &attribute), &index) != 0 ||
        dwarf_formudata(dwarf_attr(die, DW_AT_high_pc, &attribute), &size) != 0)
        return 0;
    uint64_t low = item_at(split->unit.addresses, index, ADDRESS_BYTES);
    return ARRAY_PUSH(out, (AddressRange){low, low + size});
}
