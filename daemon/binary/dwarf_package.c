/* The index is described in DWARF 5, section 7.3.5. GNU's version 2 differs only in its numbers for sections. */
#include "binary/dwarf_package.h"

#include <dwarf.h>

#define MAX_COLUMNS 16

/* The sections that are read and that are divided among the units. The strings are shared. */
static const struct {
    uint32_t number;
    const char *name;
} divided[] = {
    {DW_SECT_INFO, ".debug_info.dwo"},
    {DW_SECT_ABBREV, ".debug_abbrev.dwo"},
    {DW_SECT_STR_OFFSETS, ".debug_str_offsets.dwo"},
    {DW_SECT_RNGLISTS, ".debug_rnglists.dwo"}, /* version 2 has no such section */
};

struct DwarfPackage {
    ElfFile *file;
    Cursor whole[COUNT_OF(divided)];
    uint64_t column_count, unit_count, slot_count;
    Cursor ids, rows, columns, offsets, sizes;
};

void dwarf_package_free(DwarfPackage *package)
{
    if (package)
        elf_file_free(package->file);
    free(package);
}
DEFINE_AUTO(DwarfPackage, dwarf_package_free);

static bool read_index(DwarfPackage *package)
{
    Cursor index = elf_file_section_bytes(package->file, ".debug_cu_index", NULL);
    uint64_t version = cursor_fixed(&index, 4);
    package->column_count = cursor_fixed(&index, 4);
    package->unit_count = cursor_fixed(&index, 4);
    package->slot_count = cursor_fixed(&index, 4);
    if ((version != 2 && version != 5) || package->column_count > MAX_COLUMNS)
        return false;
    package->ids = cursor_take(&index, package->slot_count * 8);
    package->rows = cursor_take(&index, package->slot_count * 4);
    package->columns = cursor_take(&index, package->column_count * 4);
    package->offsets = cursor_take(&index, package->unit_count * package->column_count * 4);
    package->sizes = cursor_take(&index, package->unit_count * package->column_count * 4);
    return !index.failed;
}

/* Takes over `fd`. */
static DwarfPackage *package_open(int fd)
{
    AUTO(elf_file_free) ElfFile *file = NULL;
    Error ignored;
    if (elf_file_open(fd, &file, &ignored) < 0)
        return NULL;
    AUTO(dwarf_package_free) DwarfPackage *package = calloc(1, sizeof *package);
    if (!package)
        return NULL;
    package->file = TAKE(file);
    if (!read_index(package))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(divided); i++)
        package->whole[i] = elf_file_section_bytes(package->file, divided[i].name, NULL);

    /* A libdw that knows packages would apply the index a second time. The units of types need other abbreviations. */
    elf_file_hide_section(package->file, ".debug_cu_index");
    elf_file_hide_section(package->file, ".debug_tu_index");
    elf_file_hide_section(package->file, ".debug_types.dwo");
    return TAKE(package);
}

DwarfPackage *dwarf_package_find(DebugFinder *finder)
{
    SCOPED(fds_release) IntArray fds = {0};
    finder->find(finder, "", "*.dwp", &fds);
    ARRAY_EACH(fd, &fds) {
        DwarfPackage *package = package_open(TAKE_FD(*fd));
        if (package)
            return package;
    }
    return NULL;
}

static uint64_t item_of(Cursor table, uint64_t index, size_t item_bytes)
{
    cursor_take(&table, index * item_bytes);
    return cursor_fixed(&table, item_bytes);
}

/* From 1; or 0 if the package has no such unit. */
static uint64_t row_of(const DwarfPackage *package, uint64_t id)
{
    uint64_t mask = package->slot_count - 1;
    uint64_t step = (id >> 32 & mask) | 1;
    for (uint64_t tries = 0; tries < package->slot_count; tries++) {
        uint64_t slot = (id + tries * step) & mask;
        uint64_t row = item_of(package->rows, slot, 4);
        if (!row || item_of(package->ids, slot, 8) == id)
            return row;
    }
    return 0;
}

/* Empty if the unit has no part in that section. */
static Cursor part_of(const DwarfPackage *package, uint64_t row, size_t section)
{
    for (uint64_t column = 0; column < package->column_count; column++) {
        if (item_of(package->columns, column, 4) != divided[section].number)
            continue;
        uint64_t cell = (row - 1) * package->column_count + column;
        Cursor bytes = package->whole[section];
        cursor_take(&bytes, item_of(package->offsets, cell, 4));
        Cursor part = cursor_take(&bytes, item_of(package->sizes, cell, 4));
        return bytes.failed ? (Cursor){0} : part;
    }
    return (Cursor){0};
}

ElfFile *dwarf_package_select(DwarfPackage *package, uint64_t id)
{
    uint64_t row = row_of(package, id);
    if (!row || row > package->unit_count)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(divided); i++)
        elf_file_replace_section(package->file, divided[i].name, part_of(package, row, i));
    return package->file;
}
