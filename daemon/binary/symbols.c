#include "binary/symbols.h"

#include "binary/c_library.h"
#include "binary/cfi.h"
#include "binary/demangle.h"
#include "binary/derive/derive.h"
#include "bpf/arch.h"

#include ARCH_CODE_HEADER

#define ENTRY_MAX_BYTES 48

/* Arm's and RISC-V's $x and $d only say where code and data begin. */
static bool is_mapping_symbol(const char *name, int type)
{
    return type == STT_NOTYPE && name[0] == '$';
}

/* A signal handler or a fiber returns to its first instruction, and a return address is looked up one byte earlier. */
static bool is_returned_into(const char *name)
{
    return string_equal(name, "__kernel_rt_sigreturn") || string_equal(name, ARCH_CONTEXT_START_NAME);
}

static void add_table(NamesBuilder *builder, ElfFile *binary, ElfFile *holder, Elf_Scn *section,
                      const GElf_Shdr *header)
{
    Elf_Data *data = elf_getdata(section, NULL);
    if (!data)
        elf_file_note_damage(binary, "its symbol table is cut off");

    GElf_Sym entry;
    for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
        int type = GELF_ST_TYPE(entry.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) || entry.st_shndx == SHN_UNDEF ||
            entry.st_shndx == SHN_ABS)
            continue;
        Symbol symbol = {.name = elf_strptr(holder->elf, header->sh_link, entry.st_name)};
        if (!symbol.name)
            elf_file_note_damage(binary, "its symbol names are cut off or overwritten");
        if (!symbol.name || !*symbol.name || is_mapping_symbol(symbol.name, type) ||
            !elf_file_code_range(binary, entry.st_value, entry.st_size, &symbol.start, &symbol.end))
            continue;

        if (symbol.start && is_returned_into(symbol.name))
            symbol.start--;
        symbol.rank = symbol_rank(symbol.name, GELF_ST_BIND(entry.st_info) != STB_LOCAL);
        /* A label, such as the start of a section, yields to a function at the same place. */
        symbol.rank |= (uint32_t)(type == STT_NOTYPE) << 31;
        builder->failed |= ARRAY_PUSH(&builder->symbols, symbol) < 0;
    }
}

void symbols_add_tables(NamesBuilder *builder, ElfFile *binary, ElfFile *holder)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(holder->elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
            add_table(builder, binary, holder, section, &header);
}

/* The dynamic symbols that fill GOT slots, in the order in which `slots` numbers those. */
typedef struct Imports {
    Interner slots;
    ARRAY(const char *) names;
} Imports;

static void imports_release(Imports *imports)
{
    interner_release(&imports->slots);
    array_release(&imports->names);
}

static int read_imports(ElfFile *binary, const char *relocations, Imports *imports)
{
    GElf_Shdr header;
    Elf_Data *entries = elf_getdata(elf_file_section(binary, relocations, NULL), NULL);
    Elf_Data *symbols = elf_getdata(elf_file_section(binary, ".dynsym", &header), NULL);
    GElf_Rela entry;
    for (int i = 0; entries && symbols && gelf_getrela(entries, i, &entry); i++) {
        GElf_Sym symbol;
        if (!GELF_R_SYM(entry.r_info) || !gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol))
            continue;
        const char *name = elf_strptr(binary->elf, header.sh_link, symbol.st_name);
        uint32_t id;
        int r = name ? interner_add(&imports->slots, &entry.r_offset, sizeof entry.r_offset, &id) : 0;
        if (r < 0 || (r > 0 && ARRAY_PUSH(&imports->names, name) < 0))
            return -ENOMEM;
    }
    return 0;
}

static void add_plt_section(NamesBuilder *builder, ElfFile *binary, const char *section, const Imports *imports)
{
    GElf_Shdr header;
    Cursor bytes = elf_file_section_bytes(binary, section, NULL);
    if (!bytes.at || !elf_file_section(binary, section, &header))
        return;

    ArchCode code = {.bytes = bytes.at, .size = (size_t)(bytes.end - bytes.at)};
    for (size_t at = 0, step; at < code.size; at += step) {
        step = arch_plt_entry_bytes(&code, at, header.sh_entsize);
        uint64_t slot = arch_plt_slot(&code, at, header.sh_addr);
        Symbol symbol = {.is_plain = true};
        uint32_t id;
        if (!elf_file_code_range(binary, header.sh_addr + at, step, &symbol.start, &symbol.end))
            return;
        if (imports->names.items && interner_find(&imports->slots, &slot, sizeof slot, &id)) {
            demangle(imports->names.items[id], &builder->scratch);
            buffer_printf(&builder->scratch, "@plt");
            if (strings_push(&builder->made_names, buffer_text(&builder->scratch)) == 0)
                symbol.name = builder->made_names.items[builder->made_names.count - 1];
        }
        builder->failed |= ARRAY_PUSH(&builder->symbols, symbol) < 0;
    }
}

void symbols_add_plt(NamesBuilder *builder, ElfFile *binary)
{
    SCOPED(imports_release) Imports imports = {.slots = INTERNER_OF(uint64_t)};
    if (read_imports(binary, ".rela.plt", &imports) < 0 || read_imports(binary, ".rela.dyn", &imports) < 0) {
        builder->failed = true;
        return;
    }
    add_plt_section(builder, binary, ".plt", &imports);
    add_plt_section(builder, binary, ".plt.sec", &imports);
    add_plt_section(builder, binary, ".plt.got", &imports);
}

void symbols_add_roots(NamesBuilder *builder, const ElfFile *binary)
{
    StackRoots roots = c_library_find_roots(binary);
    for (const StackRoot *root = roots.items; root < roots.items + roots.count; root++) {
        Symbol symbol = {.start = root->start, .end = root->end, .is_plain = true, .name = root->name};
        if (root->name && ARRAY_PUSH(&builder->symbols, symbol) < 0)
            builder->failed = true;
    }
}

static int add_bounds(void *context, const CfiFunction *function)
{
    NamesBuilder *builder = context;
    return ARRAY_PUSH(&builder->symbols, (Symbol){.start = function->start, .end = function->end});
}

void symbols_add_bounds(NamesBuilder *builder, ElfFile *binary, ElfFile *debug)
{
    builder->failed |= cfi_each_function(binary, debug, add_bounds, builder) < 0;
}

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* An entry point in assembly is a few instructions and a call that does not return. Empty if it is not like that. */
static OffsetRange bounds_of_entry(const ElfFile *binary, const OffsetRanges *known, const IdArray *labels)
{
    OffsetRange entry;
    if (!elf_file_code_range(binary, binary->header.e_entry, ENTRY_MAX_BYTES, &entry.start, &entry.end))
        return (OffsetRange){0};
    ARRAY_EACH(range, known)
        if (range->end > entry.start)
            entry.end = MINIMUM(entry.end, MAXIMUM(range->start, entry.start));
    size_t next = ARRAY_FIRST_PAST(labels, label, *label > entry.start);
    if (next < labels->count)
        entry.end = MINIMUM(entry.end, labels->items[next]);

    Cursor bytes = elf_file_bytes_at(binary, binary->header.e_entry);
    ArchCode code = {.bytes = bytes.at, .size = MINIMUM((size_t)(bytes.end - bytes.at), entry.end - entry.start)};
    for (size_t at = 0; at < code.size; at++) {
        size_t length = arch_call_length(&code, at);
        if (length && at + length <= code.size)
            return (OffsetRange){entry.start, entry.start + (uint32_t)(at + length)};
    }
    return (OffsetRange){0};
}

/* Assemblers give their symbols no size, so each ends the function before it. */
void symbols_add_derived(NamesBuilder *builder, ElfFile *binary)
{
    SCOPED(array_release) OffsetRanges known = {0};
    SCOPED(array_release) IdArray labels = {0};
    SCOPED(derived_code_release) DerivedCode derived = {0};
    int r = 0;
    ARRAY_EACH(symbol, &builder->symbols)
        r |= symbol->end > symbol->start ? ARRAY_PUSH(&known, (OffsetRange){symbol->start, symbol->end})
                                         : ARRAY_PUSH(&labels, symbol->start);
    ARRAY_SORT(&labels, by_value);
    if (r == 0)
        r = derived_code_read(binary, &known, &derived);
    ARRAY_EACH(function, &derived.functions) {
        size_t next = ARRAY_FIRST_PAST(&labels, label, *label > function->start);
        for (uint32_t at = function->start, end; at < function->end; at = end, next++) {
            end = next < labels.count ? MINIMUM(labels.items[next], function->end) : function->end;
            r |= end > at ? ARRAY_PUSH(&builder->symbols, (Symbol){.start = at, .end = end}) : 0;
        }
    }
    OffsetRange entry = bounds_of_entry(binary, &known, &labels);
    if (entry.end)
        r |= ARRAY_PUSH(&builder->symbols, (Symbol){.start = entry.start, .end = entry.end});
    builder->failed |= r < 0;
}
