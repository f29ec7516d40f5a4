#include "binary/names_writer.h"

#include "binary/dwarf_lines.h"
#include "binary/go/names.h"
#include "binary/symbols.h"

/* kallsyms has no sizes. A loaded symbol ends at the next one, or after this much, which is past any real function. */
#define KERNEL_FUNCTION_MAX_BYTES (64 * KIB)

int names_write(ElfFile *binary, DebugFinder *finder, NamesLevel level, const Buffer *wanted, Buffer *out, Error *error)
{
    SCOPED(names_builder_release) NamesBuilder builder = {.header.level = level};
    AUTO(elf_file_free) ElfFile *debug = dwarf_lines_size(binary) ? NULL : debug_file_find(binary, finder);
    AUTO(elf_file_free) ElfFile *mini = debug ? NULL : debug_file_unpack_mini(binary);

    ElfFile *holders[] = {binary, debug, mini};
    for (size_t i = 0; i < COUNT_OF(holders); i++)
        if (holders[i])
            symbols_add_tables(&builder, binary, holders[i]);
    if (!binary->is_foreign) {
        symbols_add_plt(&builder, binary);
        symbols_add_roots(&builder, binary);
        symbols_add_bounds(&builder, binary, debug);
    }
    GoTable go;
    go_table_open(binary, &go);
    go_names_add(&builder, &go);
    if (!binary->is_foreign)
        symbols_add_derived(&builder, binary);

    builder.header.build_id = names_builder_string(&builder, binary->build_id);
    uint64_t dwarf_bytes = dwarf_lines_size(debug ? debug : binary);
    builder.header.dwarf_bytes = dwarf_bytes ?: go_lines_size(&go);
    if (level == NAMES_LINES && dwarf_bytes)
        dwarf_lines_add(&builder, binary, debug ? debug : binary, finder, wanted);
    else if (level == NAMES_LINES && go.function_count)
        go_lines_add(&builder, &go, wanted);
    return names_builder_write(&builder, out) < 0 ? error_memory(error) : 0;
}

typedef struct KernelSymbol {
    uint64_t address;
    const char *name; /* NULL for data, which only ends the function before it */
    bool is_exported;
} KernelSymbol;

typedef ARRAY(KernelSymbol) KernelSymbols;

static int by_address(const void *left, const void *right)
{
    return COMPARE(((const KernelSymbol *)left)->address, ((const KernelSymbol *)right)->address);
}

/* Lines are "ADDRESS TYPE NAME", and then a tab and "[MODULE]" for loaded code. */
static int parse_kallsyms(char *text, bool loaded, KernelSymbols *symbols, uint64_t *ret_start, uint64_t *ret_end)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        char *rest = line;
        KernelSymbol symbol = {0};
        for (; (*rest >= '0' && *rest <= '9') || (*rest >= 'a' && *rest <= 'f'); rest++)
            symbol.address = symbol.address << 4 | (uint64_t)(*rest <= '9' ? *rest - '0' : *rest - 'a' + 10);
        /* Half of the lines name the padding before a function, where nothing runs. */
        if (strlen(rest) < 4 || !symbol.address || string_after(rest + 3, "__pfx_"))
            continue;
        char type = rest[1], *name = rest + 3, *tab = strchr(name, '\t');
        if (tab)
            *tab = '\0';
        if (string_equal(name, "_stext"))
            *ret_start = symbol.address;
        if (string_equal(name, "_etext"))
            *ret_end = symbol.address;

        symbol.name = strchr("tTwW", type) ? name : NULL;
        symbol.is_exported = type == 'T';
        if ((tab != NULL) == loaded && ARRAY_PUSH(symbols, symbol) < 0)
            return -ENOMEM;
    }
    ARRAY_SORT(symbols, by_address);
    return 0;
}

int names_write_kernel(char *kallsyms, bool loaded, const char *build_id, Buffer *out, Error *error)
{
    SCOPED(array_release) KernelSymbols symbols = {0};
    uint64_t start = 0, end = 0;
    if (parse_kallsyms(kallsyms, loaded, &symbols, &start, &end) < 0)
        return error_memory(error);
    if (!start || end <= start)
        return error_set(error, -EPERM,
                         "/proc/kallsyms hides its addresses; set the sysctl kernel.kptr_restrict to 0 or 1, give "
                         "profd CAP_SYSLOG, and restart it");

    SCOPED(names_builder_release) NamesBuilder builder = {.header = {.level = NAMES_SYMBOLS}};
    uint64_t base = loaded ? 0 : start;
    for (size_t i = 0, next = 0; i < symbols.count; i++) {
        const KernelSymbol *symbol = &symbols.items[i];
        if (!symbol->name || (!loaded && (symbol->address < start || symbol->address >= end)))
            continue;
        base = base ? base : symbol->address;
        while (next < symbols.count && symbols.items[next].address <= symbol->address)
            next++;
        uint64_t size = next < symbols.count ? symbols.items[next].address - symbol->address : UINT32_MAX;
        uint64_t offset = symbol->address - base;
        size = MINIMUM(size, loaded ? KERNEL_FUNCTION_MAX_BYTES : end - symbol->address);
        if (offset >= UINT32_MAX - size)
            break;

        /* Linker labels such as __entry_text_start share their address with a function. */
        uint32_t rank = symbol_rank(symbol->name, symbol->is_exported);
        rank |= strstr(symbol->name, "text") ? 1u << 31 : 0;
        Symbol added = {
            .start = (uint32_t)offset, .end = (uint32_t)(offset + size), .rank = rank, .name = symbol->name};
        Symbol *last = builder.symbols.count ? &builder.symbols.items[builder.symbols.count - 1] : NULL;
        if (!last || last->start != added.start)
            builder.failed |= ARRAY_PUSH(&builder.symbols, added) < 0;
        else if (rank != last->rank ? rank < last->rank : strcmp(added.name, last->name) < 0)
            *last = added;
    }
    builder.header.base_address = base;
    builder.header.build_id = names_builder_string(&builder, build_id);
    return names_builder_write(&builder, out) < 0 ? error_memory(error) : 0;
}
