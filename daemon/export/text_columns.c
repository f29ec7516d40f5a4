#include "export/text_columns.h"

#include <locale.h>
#include <pthread.h>
#include <wchar.h>

/* The process's own locale stays "C", so that numbers are always written alike. */
static locale_t utf8_locale;

static void load_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

void text_columns_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_locale);
}

/* One that the table does not know takes a column, as a terminal's stand-in for it does. */
static size_t columns_of_character(const char *bytes, size_t size)
{
    text_columns_prepare();
    if (!utf8_locale)
        return 1;

    locale_t outer = uselocale(utf8_locale);
    wchar_t character;
    int width = -1;
    if (mbrtowc(&character, bytes, size, &(mbstate_t){0}) == size)
        width = wcwidth(character);
    uselocale(outer);
    return width < 0 ? 1 : (size_t)width;
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

TextPrefix text_prefix_within(const char *text, size_t columns)
{
    TextPrefix prefix = {0};
    while (text[prefix.bytes]) {
        const char *character = text + prefix.bytes;
        size_t size = 1;
        while (continues_character(character[size]))
            size++;
        size_t width = size == 1 ? 1 : columns_of_character(character, size);
        if (prefix.columns + width > columns)
            break;
        prefix.bytes += size;
        prefix.columns += width;
    }
    return prefix;
}

size_t text_columns(const char *text)
{
    return text_prefix_within(text, SIZE_MAX).columns;
}

#define LONG_ID_DIGITS 64
#define SHORT_ID_DIGITS 12

void text_append_with_short_ids(Buffer *out, const char *text)
{
    while (*text) {
        size_t digits = strspn(text, "0123456789abcdef"), length = digits ?: 1;
        if (digits == LONG_ID_DIGITS)
            buffer_printf(out, "%.*s…", SHORT_ID_DIGITS, text);
        else
            buffer_append(out, text, length);
        text += length;
    }
}
