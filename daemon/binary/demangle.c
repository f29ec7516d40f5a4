#include "binary/demangle.h"

#include <libiberty/demangle.h>

/* How much of `symbol` is left without "@GLIBC_2.2.5", ".isra.0", ".cold" and their like. */
static size_t bare_length(const char *symbol)
{
    static const char *const suffixes[] = {".cold",     ".constprop",  ".isra",        ".part",   ".llvm",
                                           ".lto_priv", ".localalias", ".specialized", ".__uniq", ".__part"};
    const char *version = strchr(symbol, '@');
    size_t length = version && version > symbol && !strchr(symbol, '/') ? (size_t)(version - symbol) : strlen(symbol);

    /* From the end, since Go's names have dots of their own. */
    for (size_t before = 0; before != length && memchr(symbol, '.', length);) {
        before = length;
        size_t end = length;
        while (end > 0 && symbol[end - 1] >= '0' && symbol[end - 1] <= '9')
            end--;
        bool numbered = end < length && end > 0 && symbol[end - 1] == '.';
        end = numbered ? end - 1 : length;
        for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
            size_t size = strlen(suffixes[i]);
            bool needs_number = string_equal(suffixes[i], ".part");
            if (end > size && (numbered || !needs_number) && memcmp(symbol + end - size, suffixes[i], size) == 0)
                length = end - size;
        }
    }
    return length;
}

void demangle(const char *symbol, Buffer *out)
{
    buffer_clear(out);
    buffer_append(out, symbol, bare_length(symbol));
    if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
        return;

    AUTO(free) char *name = cplus_demangle(buffer_text(out), DMGL_AUTO | DMGL_ANSI);
    if (name) {
        buffer_clear(out);
        buffer_append(out, name, strlen(name));
    }
}
