#include "decode/python_code.h"

void python_text_decode(const PythonText *text, Buffer *out)
{
    Cursor bytes = cursor_over(text->bytes, MINIMUM(text->size, sizeof text->bytes));
    while (text->width >= 1 && text->width <= 4 && cursor_has_more(&bytes)) {
        uint32_t point = (uint32_t)cursor_fixed(&bytes, text->width);
        /* Bytes of a file name that are not UTF-8 are kept as surrogates. */
        if (!point || point > 0x10ffff || (point >= 0xd800 && point < 0xe000))
            point = 0xfffd;
        unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        uint8_t encoded[4] = {(uint8_t)(more ? 0xff80u >> more | point >> 6 * more : point)};
        for (unsigned i = 1; i <= more; i++)
            encoded[i] = 0x80 | (point >> 6 * (more - i) & 0x3f);
        buffer_append(out, encoded, more + 1);
    }
}

void python_name_qualify(const char *name, const char *source, Buffer *out)
{
    const char *module = string_after(source, "<frozen "), *end = source + strlen(source);
    if (module)
        end -= string_ends_with(module, ">");
    else {
        bool is_package = string_ends_with(source, "/__init__.py") || string_ends_with(source, "/__main__.py");
        end -= is_package ? strlen("/__init__.py") : string_ends_with(source, ".py") ? strlen(".py") : 0;
        const char *slash = memrchr(source, '/', (size_t)(end - source));
        module = slash ? slash + 1 : source;
    }
    buffer_printf(out, "%.*s%s%s", (int)(end - module), module, end > module ? "." : "", name);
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
    for (unsigned shift = 0; byte & 0x40 && shift < 32; shift += 6)
        value |= ((byte = (uint32_t)cursor_fixed(table, 1)) & 0x3f) << shift;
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
        line += form < SAME_LINE || form == NO_PLACE ? 0
                : form < NO_COLUMNS                  ? (uint32_t)form - SAME_LINE
                                                     : read_line_step(&table);
        if ((end += (first & 7) + 1) > instruction)
            return form == NO_PLACE || table.failed ? 0 : line;
    }
    return 0;
}

uint32_t python_line_of(Cursor table, unsigned minor, uint32_t first_line, uint32_t instruction)
{
    if (instruction == PYTHON_NO_INSTRUCTION)
        return 0;
    uint32_t line = minor >= 11 ? line_in_entries(table, first_line, instruction)
                                : line_in_pairs(table, minor, first_line, instruction);
    return line <= INT32_MAX ? line : 0;
}
