#include "store/retention/triggered.h"

#include <stdio.h>

#include "base/log.h"
#include "store/layout.h"
#include "store/write/target.h"

/* Their names end with their time, as in -20261225-031200.db. */
#define TIME_BYTES (strlen("-20261225-031200") + strlen(SEGMENT_SUFFIX))

static const char *time_in(const char *path)
{
    return path + strlen(path) - MINIMUM(strlen(path), TIME_BYTES);
}

static int oldest_first(const void *left, const void *right)
{
    return strcmp(time_in(*(char *const *)left), time_in(*(char *const *)right));
}

/* A recording that someone has named like these, but without a time, is theirs. */
static bool has_time(const char *path)
{
    const char *time = time_in(path);
    return strspn(time, "-0123456789") == TIME_BYTES - strlen(SEGMENT_SUFFIX);
}

bool triggered_recordings_prune(const char *store, uint64_t max_bytes, const char *spared)
{
    SCOPED(strings_release) StringArray paths = {0};
    if (store_list(store, RECORDING_PREFIX TRIGGERED_PREFIX, &paths) < 0)
        return true;
    ARRAY_SORT(&paths, oldest_first);
    uint64_t bytes = 0;
    ARRAY_EACH(path, &paths)
        bytes += has_time(*path) ? store_segment_bytes(*path) : 0;

    for (size_t i = 0; i < paths.count && bytes > max_bytes; i++) {
        const char *file = path_base(paths.items[i]) + strlen(RECORDING_PREFIX);
        char name[RECORDING_NAME_MAX + 1];
        snprintf(name, sizeof name, "%.*s", (int)(strlen(file) - strlen(SEGMENT_SUFFIX)), file);
        if (!has_time(paths.items[i]) || string_equal(name, spared))
            continue;
        Error error;
        uint64_t freed = store_segment_bytes(paths.items[i]);
        if (recording_delete(store, name, &error) < 0)
            log_warning("%s", error.message);
        else
            bytes -= MINIMUM(freed, bytes);
    }
    return bytes <= max_bytes;
}
