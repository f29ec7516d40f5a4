#include "decode/runtimes/python_code.h"

#include <unistr.h>

bool python_code_is_valid(const RuntimeRecord *record)
{
    const PythonCodeRecord *code = (const void *)record;
    const size_t fixed_size = offsetof(PythonCodeRecord, lines);
    return record->header.size >= fixed_size && code->line_bytes <= record->header.size - fixed_size;
}

void python_text_decode(const PythonText *text, Buffer *out)
{
    Cursor bytes = cursor_over(text->bytes, MINIMUM(text->size, sizeof text->bytes));
    while (text->width >= 1 && text->width <= 4 && cursor_has_more(&bytes)) {
        uint32_t point = (uint32_t)cursor_fixed(&bytes, text->width);
        /* Bytes of a file name that are not UTF-8 are kept as surrogates. */
        if (!point || point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
            point = 0xfffd;
        uint8_t encoded[4];
        int length = u8_uctomb(encoded, point, sizeof encoded);
        buffer_append(out, encoded, (size_t)length);
    }
}

#define FROZEN_PREFIX "<frozen "

bool python_source_is_generated(const char *source)
{
    return source[0] == '<' && !string_after(source, FROZEN_PREFIX);
}

/* A stretch of a path. */
typedef struct PathPart {
    const char *start, *end;
} PathPart;

/* The component of `path` that ends at `end`. */
static PathPart component_before(const char *path, const char *end)
{
    const char *slash = memrchr(path, '/', (size_t)(end - path));
    return (PathPart){slash ? slash + 1 : path, end};
}

static bool part_is(PathPart part, const char *text)
{
    return string_after(part.start, text) == part.end;
}

/* The component that gives the module its last name: the file without its suffix, or a package's directory. */
static PathPart find_stem(const char *source)
{
    const char *end = source + strlen(source);
    if (string_ends_with(source, "/__init__.py"))
        end -= strlen("/__init__.py");
    else if (string_ends_with(source, ".py"))
        end -= strlen(".py");
    return component_before(source, end);
}

static bool is_library_directory(PathPart directory)
{
    return part_is(directory, "site-packages") || part_is(directory, "dist-packages") ||
           string_after(directory.start, "python3.");
}

/*
 * For a module that does not say its name. In a library, the path tells it. Elsewhere the nearest directory keeps files
 * of one name apart, and those further up would bring in the place of a deployment.
 */
static PathPart guess_module(const char *source, PathPart stem, bool is_script)
{
    for (PathPart inner = stem; inner.start > source;) {
        PathPart outer = component_before(source, inner.start - 1);
        if (is_library_directory(outer))
            return (PathPart){inner.start, stem.end};
        inner = outer;
    }
    if (stem.start == source || (is_script && !part_is(stem, "__main__")))
        return stem;
    PathPart directory = component_before(source, stem.start - 1);
    if (directory.start == directory.end || directory.start[0] == '.')
        return stem;
    return (PathPart){directory.start, stem.end};
}

static void append_module(const char *source, const char *imported_as, Buffer *out)
{
    const char *frozen = string_after(source, FROZEN_PREFIX);
    if (frozen)
        return buffer_append(out, frozen, strcspn(frozen, ">"));
    if (python_source_is_generated(source))
        return buffer_append(out, source, strlen(source));

    PathPart stem = find_stem(source);
    const char *last_dot = strrchr(imported_as, '.');
    bool is_script = string_equal(imported_as, "__main__") || string_equal(imported_as, "__mp_main__");
    if (!is_script && part_is(stem, last_dot ? last_dot + 1 : imported_as))
        return buffer_append(out, imported_as, strlen(imported_as));

    PathPart module = guess_module(source, stem, is_script);
    for (const char *at = module.start; at < module.end; at++)
        buffer_append(out, *at == '/' ? "." : at, 1);
}

void python_name_qualify(const char *name, const char *source, const char *imported_as, Buffer *out)
{
    size_t start = out->size;
    append_module(source, imported_as, out);
    buffer_printf(out, "%s%s", out->size > start ? "." : "", name);
}

/* Before 3.11: pairs of a distance in bytes and one in lines. 3.9 gives the way to a line, and 3.10 its length. */
static uint32_t line_in_pairs(Cursor table, unsigned minor, uint32_t line, uint32_t instruction)
{
    const int8_t no_line = -128;
    bool is_cut = table.end - table.at >= PYTHON_MAX_LINE_BYTES;
    for (uint32_t end = 0; table.end - table.at >= 2; table.at += 2) {
        int8_t step = (int8_t)table.at[1];
        end += table.at[0];
        if (minor == 9 && end > 2 * instruction)
            return line;
        line += minor == 9 || step != no_line ? (uint32_t)step : 0;
        if (minor != 9 && end > 2 * instruction)
            return step == no_line ? 0 : line;
    }
    return minor == 9 && !is_cut ? line : 0;
}

/* Six bits a byte, the lowest first; the sign is the lowest bit of all. */
static uint32_t read_line_step(Cursor *table)
{
    uint32_t value = 0, byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 32; shift += 6) {
        byte = (uint32_t)cursor_fixed(table, 1);
        value |= (byte & 0x3f) << shift;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: an entry's first byte, and no other, has its top bit set; then come its form and its length less 1. */
static uint32_t line_in_entries(Cursor table, uint32_t line, uint32_t instruction)
{
    enum {
        SAME_LINE = 10,
        NO_COLUMNS = 13,
        NO_PLACE = 15
    };
    for (uint32_t end = 0; cursor_has_more(&table);) {
        uint8_t first = *table.at++, form = first >> 3 & 15;
        if (first < 0x80)
            continue;
        if (form >= SAME_LINE && form < NO_COLUMNS)
            line += (uint32_t)form - SAME_LINE;
        else if (form >= NO_COLUMNS && form != NO_PLACE)
            line += read_line_step(&table);
        end += (first & 7) + 1;
        if (end > instruction)
            return form == NO_PLACE || table.failed ? 0 : line;
    }
    return 0;
}

uint32_t python_line_of(Cursor table, unsigned minor, uint32_t first_line, uint32_t instruction)
{
    if (instruction == RUNTIME_NO_POSITION)
        return 0;
    uint32_t line = minor >= 11 ? line_in_entries(table, first_line, instruction)
                                : line_in_pairs(table, minor, first_line, instruction);
    return line <= INT32_MAX ? line : 0;
}
