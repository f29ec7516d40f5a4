#include <limits.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/layout.h"
#include "store/segment.h"
#include "store/target.h"

/* A segment is closed early at either size. The second bounds the daemon's memory. */
#define SEGMENT_MAX_BYTES (100 * MIB)
#define DICTIONARY_MAX_BYTES (12 * MIB)

typedef struct History {
    Target target;
    const char *directory;
    Segment *segment;
    ShortText prefix;                     /* of the open segment's name: its day */
    uint64_t last_unfinished, last_final; /* the serials of the newest such windows */
} History;

typedef enum Choice {
    KEEP_LAST, /* it holds a window that will be written again, which must replace itself */
    ANY_WITH_ROOM,
    NEW_ONLY,
} Choice;

static bool is_full(Segment *segment)
{
    return segment_size(segment) >= SEGMENT_MAX_BYTES || segment_memory(segment) >= DICTIONARY_MAX_BYTES;
}

/* Continues the day's last segment, or starts the next. */
static int open_segment(History *history, Choice choice, Error *error)
{
    SCOPED(strings_release) StringArray paths = {0};
    int r = store_create(history->directory, error);
    if (r < 0)
        return r;
    if ((r = store_list(history->directory, history->prefix.text, &paths)) < 0)
        return error_set(error, r, "cannot read the store %s: %m", history->directory);

    const char *last = paths.count ? paths.items[paths.count - 1] : NULL;
    if (last && choice != NEW_ONLY) {
        r = segment_open(last, SEGMENT_EXISTING, &history->segment, error);
        bool is_unusable = r == -EBADMSG || r == -EPROTONOSUPPORT || (r == -EBUSY && choice != KEEP_LAST);
        if (r < 0 ? !is_unusable : choice == KEEP_LAST || !is_full(history->segment))
            return r;
        if (r < 0)
            log_warning("%s; starting a new segment", error->message);
        segment_free(TAKE(history->segment));
    }

    char path[PATH_MAX];
    unsigned long number = last ? strtoul(path_base(last) + strlen(history->prefix.text), NULL, 10) : 0;
    snprintf(path, sizeof path, "%s/%s%lu" SEGMENT_SUFFIX, history->directory, history->prefix.text, number + 1);
    return segment_open(path, SEGMENT_NEW, &history->segment, error);
}

static int write_into(History *history, Choice choice, const Window *window, Error *error)
{
    int r = history->segment ? 0 : open_segment(history, choice, error);
    if (r == 0)
        r = segment_write(history->segment, window, &(WindowOwner){0}, error);
    if (r < 0)
        segment_free(TAKE(history->segment));
    return r;
}

static int history_write(Target *target, const Window *window, bool is_final, Error *error)
{
    History *history = CONTAINER_OF(target, History, target);
    ShortText prefix;
    snprintf(prefix.text, sizeof prefix.text, HISTORY_PREFIX "%.10s-", date_format(window->start_ns, 0).text);
    Choice choice = history->last_unfinished > history->last_final ? KEEP_LAST : ANY_WITH_ROOM;
    if (history->segment && (!string_equal(prefix.text, history->prefix.text) || segment_has_moved(history->segment) ||
                             (choice != KEEP_LAST && is_full(history->segment))))
        segment_free(TAKE(history->segment));
    history->prefix = prefix;

    int r = write_into(history, choice, window, error);
    if (r == -EBADMSG) {
        log_warning("%s; starting a new segment", error->message);
        r = write_into(history, NEW_ONLY, window, error);
    }
    if (is_final)
        history->last_final = window->serial;
    else if (r == 0)
        history->last_unfinished = window->serial;
    return r;
}

static int history_close(Target *target, UNUSED Error *error)
{
    History *history = CONTAINER_OF(target, History, target);
    segment_free(history->segment);
    free(history);
    return 0;
}

/* Opening and closing a segment folds in the log that a crash left beside it. */
static void recover(const char *directory)
{
    SCOPED(strings_release) StringArray paths = {0};
    store_list(directory, "", &paths);
    ARRAY_EACH(path, &paths) {
        char log[PATH_MAX];
        snprintf(log, sizeof log, "%s-wal", *path);
        AUTO(segment_free) Segment *segment = NULL;
        Error error;
        bool is_ours =
            string_after(path_base(*path), HISTORY_PREFIX) || string_after(path_base(*path), RECORDING_PREFIX);
        if (is_ours && access(log, F_OK) == 0 && segment_open(*path, SEGMENT_EXISTING, &segment, &error) < 0)
            log_info("%s", error.message);
    }
}

int history_open(const char *directory, Target **ret, Error *error)
{
    History *history = malloc(sizeof *history);
    if (!history)
        return error_memory(error);
    *history = (History){.target = {history_write, history_close}, .directory = directory};
    recover(directory);
    *ret = &history->target;
    return 0;
}
