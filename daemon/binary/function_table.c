#include "binary/function_table.h"

#include <libiberty/demangle.h>

#include "binary/cfi.h"
#include "binary/demangle.h"

#define MAX_SIMILAR 3
#define SIMILAR_MAX_BYTES 100

void function_table_release(FunctionTable *table)
{
    elf_file_free(TAKE(table->debug));
    array_release(&table->symbols);
    array_release(&table->bounds);
}

static int add_symbols(FunctionTable *table, const ElfFile *holder, const char *section)
{
    GElf_Shdr header;
    Elf_Data *data = holder ? elf_getdata(elf_file_section(holder, section, &header), NULL) : NULL;
    GElf_Sym entry;
    for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
        int type = GELF_ST_TYPE(entry.st_info);
        FunctionSymbol symbol = {elf_strptr(holder->elf, header.sh_link, entry.st_name),
                                 {entry.st_value, entry.st_size},
                                 type == STT_GNU_IFUNC,
                                 GELF_ST_BIND(entry.st_info) != STB_LOCAL};
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF || !symbol.name)
            continue;
        if (ARRAY_PUSH(&table->symbols, symbol) < 0 || (entry.st_size && ARRAY_PUSH(&table->bounds, symbol.code) < 0))
            return -ENOMEM;
    }
    return 0;
}

static int add_bounds(void *context, const CfiFunction *function)
{
    FunctionTable *table = context;
    return ARRAY_PUSH(&table->bounds, (CodeRange){function->address, function->end - function->start});
}

static int by_address(const void *left, const void *right)
{
    const CodeRange *a = left, *b = right;
    return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->size, b->size);
}

int function_table_read(FunctionTable *table, DebugFinder *finder)
{
    ElfFile *binary = table->binary;
    if (finder && !elf_file_section(binary, ".symtab", NULL))
        table->debug = debug_file_find(binary, finder) ?: debug_file_unpack_mini(binary);
    table->is_go =
        elf_file_section(binary, ".go.buildinfo", NULL) || elf_file_section(binary, ".note.go.buildid", NULL);
    int r = add_symbols(table, binary, ".dynsym");
    if (r < 0)
        return r;
    r = add_symbols(table, binary, ".symtab");
    if (r < 0)
        return r;
    r = add_symbols(table, table->debug, ".symtab");
    if (r < 0)
        return r;
    r = cfi_each_function(binary, NULL, add_bounds, table);
    ARRAY_SORT(&table->bounds, by_address);
    return r;
}

CodeRange function_table_bounds(const FunctionTable *table, uint64_t address)
{
    size_t low = ARRAY_FIRST_PAST(&table->bounds, range, range->address > address);
    CodeRange found = low ? table->bounds.items[low - 1] : (CodeRange){0};
    return address - found.address < found.size ? found : (CodeRange){0};
}

/* A relocation names its symbol, or else has the address of an ifunc. */
static bool relocation_is(const FunctionTable *table, const GElf_Rela *relocation, const char *name)
{
    GElf_Shdr header;
    GElf_Sym entry;
    Elf_Data *data = elf_getdata(elf_file_section(table->binary, ".dynsym", &header), NULL);
    if (GELF_R_SYM(relocation->r_info))
        return data && gelf_getsym(data, (int)GELF_R_SYM(relocation->r_info), &entry) &&
               string_equal(elf_strptr(table->binary->elf, header.sh_link, entry.st_name) ?: "", name);
    ARRAY_EACH(symbol, &table->symbols)
        if (symbol->is_indirect && symbol->code.address == (uint64_t)relocation->r_addend &&
            string_equal(symbol->name, name))
            return true;
    return false;
}

bool function_table_slot_is(const FunctionTable *table, uint64_t slot, const char *name)
{
    static const char *const sections[] = {".rela.plt", ".rela.dyn"};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        Elf_Data *data = elf_getdata(elf_file_section(table->binary, sections[i], NULL), NULL);
        GElf_Rela relocation;
        for (int k = 0; data && gelf_getrela(data, k, &relocation); k++)
            if (relocation.r_offset == slot)
                return relocation_is(table, &relocation, name);
    }
    return false;
}

/* Also with a template's arguments, or an ABI tag, left out. */
static bool is_bare_name(const char *bare, const char *name)
{
    const char *rest = string_after(bare, name);
    if (!rest || !*rest)
        return rest;
    if (string_after(rest, "[abi:"))
        rest = strchrnul(rest, ']') + !!strchr(rest, ']');
    int depth = 0;
    for (const char *at = rest; *at && *rest == '<'; at++) {
        depth += (*at == '<') - (*at == '>');
        if (depth == 0)
            return !at[1];
    }
    return !*rest;
}

static bool is_signature(const char *symbol, const char *name)
{
    AUTO(free) char *whole = strchr(name, '(') ? cplus_demangle(symbol, DMGL_AUTO | DMGL_ANSI | DMGL_PARAMS) : NULL;
    const char *rest = whole ? string_after(whole, name) : NULL;
    return rest && (!*rest || string_after(rest, " [clone "));
}

static bool is_mangled_name(const char *symbol, const char *name)
{
    const char *rest = string_after(symbol, name);
    return rest && (!*rest || (*rest == '.' && string_after(name, "_Z")) || string_equal(rest, ".abi0"));
}

static bool is_split_off(const char *symbol, const char *name, const char *mark)
{
    const char *at = strstr(symbol, mark);
    return at && !string_equal(symbol, name) && strchr(".0123456789", at[strlen(mark)]);
}

int function_table_match(const FunctionTable *table, const char *name, FunctionSymbols *entries, FunctionSymbols *parts,
                         Buffer *similar)
{
    SCOPED(buffer_release) Buffer bare = {0};
    SCOPED(array_release) FunctionSymbols halves = {0};
    size_t similar_count = 0;
    ARRAY_EACH(symbol, &table->symbols) {
        demangle(symbol->name, &bare);
        const char *text = buffer_text(&bare);
        if (is_mangled_name(symbol->name, name) || is_bare_name(text, name) || is_signature(symbol->name, name)) {
            FunctionSymbols *list = entries;
            if (is_split_off(symbol->name, name, ".cold") || is_split_off(symbol->name, name, ".__part."))
                list = parts;
            else if (is_split_off(symbol->name, name, ".part."))
                list = &halves;
            if (ARRAY_PUSH(list, *symbol) < 0)
                return -ENOMEM;
        } else if (similar_count < MAX_SIMILAR && bare.size < SIMILAR_MAX_BYTES && strcasestr(text, name) &&
                   !strstr(buffer_text(similar), text))
            buffer_printf(similar, "%s%s", similar_count++ ? ", " : "", text);
    }
    /* Where a function's head is inlined into all its callers, the rest is all there is to it. */
    return entries->count ? 0 : ARRAY_APPEND(entries, &halves);
}
