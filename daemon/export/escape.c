#include "export/escape.h"

#include <stdbool.h>
#include <string.h>

void write_xml_text(FILE *out, const char *text, size_t size)
{
    for (const char *end = text + size; text < end; text++)
        if (strchr("<>&", *text))
            fprintf(out, "&#%d;", *text);
        else if (strncmp(text, "\xef\xbf", 2) == 0 && (text[2] == '\xbe' || text[2] == '\xbf')) {
            fputs("\xef\xbf\xbd", out); /* XML forbids U+FFFE and U+FFFF */
            text += 2;
        } else
            putc(*text, out);
}

static void write_field(FILE *out, const char *text, bool needs_quotes)
{
    const char *first = text + strspn(text, " ");
    bool is_formula = *first && strchr("=+-@", *first);
    fprintf(out, "%s%s", needs_quotes ? "\"" : "", is_formula ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            putc('"', out);
        putc(*text, out);
    }
    if (needs_quotes)
        putc('"', out);
}

void write_csv_field(FILE *out, const char *text)
{
    write_field(out, text, strpbrk(text, "\",;"));
}

void write_quoted_csv_field(FILE *out, const char *text)
{
    write_field(out, text, true);
}
