#include "base/libraries.h"

#include <fnmatch.h>

bool library_is_probed(const char *path, bool for_heap, bool for_ros)
{
    static const char *const allocators[] = {"libc.so.[0-9]*",  "libc-2.*.so",      "ld-musl-*.so*",
                                             "libjemalloc.so*", "libtcmalloc*.so*", "libmimalloc*.so*"};
    const char *name = path_base(path);
    for (size_t i = 0; for_heap && i < COUNT_OF(allocators); i++)
        if (fnmatch(allocators[i], name, 0) == 0)
            return true;
    return for_ros && string_after(name, "libtracetools.so");
}

bool library_is_same(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
           a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}
