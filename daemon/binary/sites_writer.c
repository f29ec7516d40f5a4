#include "binary/sites_writer.h"

#include "binary/function_sites.h"
#include "bpf/arch.h"

#include ARCH_CODE_HEADER

/* As client/profd.h writes them: an address, a letter, and the mark's name. */
#define MARK_SECTION ".note.profd"
#define MARK_NOTE_TYPE 1

static void write_site(Buffer *out, Site site, uint32_t probe_spec, const char *text)
{
    size_t length = text ? strnlen(text, SITE_MAX_TEXT_BYTES - 1) : 0;
    site.probe_spec = probe_spec;
    site.text_bytes = text ? (uint16_t)ALIGN_UP(length + 1, 4) : 0;
    buffer_append(out, &site, sizeof site);
    buffer_append(out, text, length);
    buffer_append(out, &(uint32_t){0}, site.text_bytes - length);
}

/* A note outlives code that the linker has dropped, and then has an address where none of its own is. */
static bool is_marked_code(const ElfFile *binary, uint64_t address, uint32_t *ret_offset)
{
    Cursor bytes = elf_file_bytes_at(binary, address);
    uint32_t end;
    return address >= sizeof(Elf64_Ehdr) && elf_file_code_range(binary, address, 1, ret_offset, &end) &&
           arch_is_nop(&(ArchCode){.bytes = bytes.at, .size = (size_t)(bytes.end - bytes.at)});
}

static void write_marks(const ElfFile *binary, uint32_t probe_spec, Buffer *out)
{
    Elf_Data *data = elf_getdata(elf_file_section(binary, MARK_SECTION, NULL), NULL);
    GElf_Nhdr note;
    for (size_t at = 0, name_at, body_at; data && (at = gelf_getnote(data, at, &note, &name_at, &body_at));) {
        Cursor body = cursor_over((const char *)data->d_buf + body_at, note.n_descsz);
        uint64_t address = cursor_fixed(&body, 8), letter = cursor_fixed(&body, 1);
        Site site = {.kind = letter == 'b' || letter == 'B' ? SITE_MARK_BEGIN : SITE_MARK_END,
                     .flags = letter == 'B' || letter == 'E' ? SITE_IS_SCOPED : 0};
        if (note.n_type == MARK_NOTE_TYPE && cursor_has_more(&body) && !body.end[-1] &&
            is_marked_code(binary, address, &site.offset))
            write_site(out, site, probe_spec, (const char *)body.at);
    }
}

static int find_symbol(const FunctionTable *table, const char *name, ProbedFunction *function)
{
    bool is_global = false;
    ARRAY_EACH(symbol, &table->symbols)
        is_global |= symbol->is_global && string_equal(symbol->name, name);
    /* The dynamic loader has private functions of the allocator's names, and a static program may have hidden them. */
    ARRAY_EACH(symbol, &table->symbols)
        if (symbol->is_global == is_global && string_equal(symbol->name, name) &&
            ARRAY_PUSH(&function->entries, *symbol) < 0)
            return -ENOMEM;
    return 0;
}

/* tracetools has each event's function twice, the second with "do_" before the event's name. */
static bool are_twins(const char *a, const char *b)
{
    size_t same = 0, a_length = strlen(a), b_length = strlen(b);
    if (a_length < b_length)
        return are_twins(b, a);
    const char *mark = strstr(a, "_do_");
    same = mark ? (size_t)(mark - a) + 1 : 0;
    return string_equal(a, b) || (mark && strncmp(a, b, same) == 0 && string_equal(mark + 4, b + same));
}

static int check_unfolded(const FunctionTable *table, const FunctionSymbol *entry, Error *error)
{
    ARRAY_EACH(other, &table->symbols)
        if (other->is_global && other->code.address == entry->code.address && !are_twins(other->name, entry->name))
            return error_set(error, -ENOEXEC, "has one address with %.100s", other->name);
    return 0;
}

static int find_timed(const FunctionTable *table, const char *name, ProbedFunction *function, Error *error)
{
    SCOPED(buffer_release) Buffer similar = {0};
    if (function_table_match(table, name, &function->entries, &function->parts, &similar) < 0)
        return error_memory(error);
    if (function->entries.count)
        return 0;
    if (similar.size)
        return error_set(error, -ENOEXEC, "is not among the file's functions; it has %s", buffer_text(&similar));
    if (!table->debug && !elf_file_section(table->binary, ".symtab", NULL))
        return error_set(error, -ENOEXEC,
                         "is not among the functions that the file exports, and the file is stripped; install its "
                         "debug symbols, or use a build that has them");
    return error_set(error, -ENOEXEC,
                     "is not among the file's functions; it may be in a library, or inlined into all its callers");
}

static int write_function(const FunctionTable *table, ProbeSpecKind kind, const char *name, uint32_t probe_spec,
                          Buffer *out)
{
    SCOPED(function_release) ProbedFunction function = {0};
    SCOPED(array_release) Sites sites = {0};
    Error refusal;
    int r =
        kind == PROBE_SPEC_TIMED ? find_timed(table, name, &function, &refusal) : find_symbol(table, name, &function);
    if (r == 0 && kind == PROBE_SPEC_UNFOLDED && function.entries.count)
        r = check_unfolded(table, function.entries.items, &refusal);
    if (r == 0)
        r = function_sites_find(table, &function, kind, &sites, &refusal);
    if (r == -ENOEXEC)
        write_site(out, (Site){.kind = SITE_REFUSAL}, probe_spec, refusal.message);
    for (size_t i = 0; r == 0 && i < sites.count; i++)
        write_site(out, sites.items[i], probe_spec, NULL);
    return r == -ENOEXEC ? 0 : r;
}

int sites_write(ElfFile *binary, DebugFinder *finder, const char *probe_specs, Buffer *out, Error *error)
{
    SCOPED(function_table_release) FunctionTable table = {.binary = binary};
    AUTO(free) char *lines = strdup(probe_specs);
    int r = lines ? function_table_read(&table, finder) : -ENOMEM;
    char *rest = lines;
    uint32_t probe_spec = 0;
    for (const char *line; r == 0 && (line = strsep(&rest, "\n")) && *line; probe_spec++)
        if (*line == PROBE_SPEC_MARKS)
            write_marks(binary, probe_spec, out);
        else
            r = write_function(&table, (ProbeSpecKind)*line, line + 1, probe_spec, out);
    return r < 0 || out->failed ? error_memory(error) : 0;
}
