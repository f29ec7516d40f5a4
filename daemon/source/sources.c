#include "source/source.h"

const SourceKind *const source_kinds[] = {&source_cpu};
const size_t source_kind_count = COUNT_OF(source_kinds);

int sources_parse(const char *list, SourceSet *ret, Error *error)
{
    SourceSet set = 0;
    const char *at = list + strspn(list, ", ");
    do {
        size_t length = strcspn(at, ", "), i = 0;
        while (i < source_kind_count &&
               (strlen(source_kinds[i]->name) != length || memcmp(source_kinds[i]->name, at, length) != 0))
            i++;
        if (i == source_kind_count) {
            error_format(error, 0, "there is no source '%.*s'; the sources are:", (int)MINIMUM(length, 64), at);
            for (i = 0; i < source_kind_count; i++)
                error_format(error, 0, "%s %s", error->message, source_kinds[i]->name);
            return -EINVAL;
        }
        set |= 1u << i;
        at += length + strspn(at + length, ", ");
    } while (*at);
    *ret = set;
    return 0;
}
