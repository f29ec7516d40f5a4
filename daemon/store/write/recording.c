#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/disk.h"
#include "store/layout.h"
#include "store/write/draft.h"
#include "store/write/segment.h"
#include "store/write/target.h"

/* About 15 million stack nodes. A recording is one segment, so this bounds what it takes of the daemon's memory. */
#define DICTIONARY_MAX_BYTES (256 * MIB)

typedef struct RecordingTarget {
    Target target;
    char path[PATH_MAX];
    Segment *segment; /* NULL after a failure, until the next write */
    RecordingKind kind;
    int64_t id;
    Buffer labels;
    int limit; /* 0, or the failure with which it has reached one, and takes no more windows */
    Error limit_error;
} RecordingTarget;

int recording_check_name(const char *name, Error *error)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    if (length == 0 || name[length] || length > RECORDING_NAME_MAX)
        return error_set(error, -EINVAL,
                         "'%.120s' is no name for a recording; use 1 to %d letters, digits, '.', '_' and '-'", name,
                         RECORDING_NAME_MAX);
    return 0;
}

static void path_of(const char *store, const char *name, char path[PATH_MAX])
{
    if (store_is_one_file(store))
        snprintf(path, PATH_MAX, "%s", store);
    else
        snprintf(path, PATH_MAX, "%s/" RECORDING_PREFIX "%s" SEGMENT_SUFFIX, store, name);
}

static void recording_free(RecordingTarget *recording)
{
    segment_free(recording->segment);
    buffer_release(&recording->labels);
    free(recording);
}
DEFINE_AUTO(RecordingTarget, recording_free);

static int reopen(RecordingTarget *recording, Error *error)
{
    return recording->segment ? 0 : segment_open(recording->path, SEGMENT_EXISTING, &recording->segment, error);
}

static int check_room(const char *path, uint64_t bytes, Error *error)
{
    DiskRoom room = disk_room_at(path);
    if (room.spare_bytes > bytes)
        return 0;
    return error_set(error, -ENOSPC,
                     "the disk of %s is nearly full, and profd leaves its last %s to other programs; free some space, "
                     "or choose another disk with --db",
                     path, text_from_bytes(room.reserve_bytes).text);
}

static int check_limits(const RecordingTarget *recording, const Window *window, Error *error)
{
    if (!recording->segment)
        return check_room(recording->path, segment_bytes_needed(window), error);
    if (segment_memory(recording->segment) >= DICTIONARY_MAX_BYTES)
        return error_set(error, -EFBIG,
                         "it has too many different stacks; record for less time, or at a lower --frequency");
    return check_room(segment_path(recording->segment), segment_bytes_needed(window), error);
}

static int recording_write(Target *target, const Window *window, bool is_final, Error *error)
{
    RecordingTarget *recording = CONTAINER_OF(target, RecordingTarget, target);
    /* A smaller window may still fit, but would leave a hole before it. */
    if (!recording->limit)
        recording->limit = check_limits(recording, window, &recording->limit_error);
    if (recording->limit)
        return error_set(error, recording->limit, "%s", recording->limit_error.message);

    int r = reopen(recording, error);
    WindowOwner owner = {recording->id, labels_in(&recording->labels), recording->kind == RECORDING_IMPORTED};
    if (r == 0)
        r = segment_write(recording->segment, window, &owner, is_final, error);
    if (r < 0)
        segment_free(TAKE(recording->segment));
    return r;
}

static int recording_close(Target *target, Error *error)
{
    AUTO(recording_free) RecordingTarget *recording = CONTAINER_OF(target, RecordingTarget, target);
    /* It stays unfinished, so that every answer from it says that it was cut short. */
    if (recording->limit)
        return 0;

    int r = reopen(recording, error);
    if (r < 0)
        return r;
    return segment_finish_recording(recording->segment, recording->id, error);
}

static RecordingTarget *recording_new(const char *store, const char *name, Labels labels, RecordingKind kind)
{
    AUTO(recording_free) RecordingTarget *recording = calloc(1, sizeof *recording);
    if (!recording)
        return NULL;
    recording->target = (Target){.write = recording_write, .close = recording_close};
    recording->kind = kind;
    path_of(store, name, recording->path);
    buffer_append(&recording->labels, labels.bytes, labels.size);
    labels_add(&recording->labels, LABEL_RECORDING, name);
    return recording->labels.failed ? NULL : TAKE(recording);
}

static int explain(int code, const char *name, Error *error)
{
    if (code == -EEXIST)
        error_format(error, 0, "there already is a recording '%s'; choose another --name, or delete it first", name);
    return code;
}

int recording_create(const char *store, const char *name, Labels labels, RecordingKind kind, Target **ret, Error *error)
{
    AUTO(recording_free) RecordingTarget *recording = recording_new(store, name, labels, kind);
    if (!recording)
        return error_memory(error);
    bool is_one_file = store_is_one_file(store), is_new = lstat(recording->path, &(struct stat){0}) < 0;
    int r = is_one_file ? 0 : store_create(store, error);
    if (r == 0)
        r = segment_open(recording->path, is_one_file ? SEGMENT_ANY : SEGMENT_NEW, &recording->segment, error);
    if (r == 0)
        r = check_room(recording->path, SEGMENT_LOG_BYTES, error);
    if (r == 0)
        r = segment_add_recording(recording->segment, name, &recording->id, error);
    /* With either of these, another profd has made the file meanwhile. */
    if (r < 0 && is_new && r != -EEXIST && r != -EBUSY) {
        segment_free(TAKE(recording->segment));
        store_remove_segment(recording->path);
    }
    if (r < 0)
        return explain(r, name, error);
    *ret = &TAKE(recording)->target;
    return 0;
}

static int import_windows(RecordingTarget *recording, const char *name, WindowFeed *feed, Error *error)
{
    segment_begin(recording->segment);
    int r = segment_add_recording(recording->segment, name, &recording->id, error);
    if (r < 0)
        return r;
    Window *window;
    while ((r = feed->next(feed, &window, error)) > 0) {
        r = recording_write(&recording->target, window, true, error);
        window_free(window);
        if (r < 0)
            return r;
    }
    if (r < 0)
        return r;

    r = segment_finish_recording(recording->segment, recording->id, error);
    if (r < 0)
        return r;
    return segment_commit(recording->segment, error);
}

/* A crash may leave a segment without the recording, so one that exists is not in the way by itself. */
int recording_import(const char *store, const char *name, Labels labels, WindowFeed *feed, Error *error)
{
    AUTO(recording_free) RecordingTarget *recording = recording_new(store, name, labels, RECORDING_IMPORTED);
    if (!recording)
        return error_memory(error);
    bool is_one_file = store_is_one_file(store), is_new = lstat(recording->path, &(struct stat){0}) < 0;
    int r = is_one_file ? 0 : store_create(store, error);
    if (r < 0)
        return r;
    char path[PATH_MAX + sizeof DRAFT_SUFFIX];
    snprintf(path, sizeof path, "%s%s", recording->path, is_new ? DRAFT_SUFFIX : "");
    drafts_sweep(store);
    r = segment_open(path, is_new ? SEGMENT_NEW : SEGMENT_ANY, &recording->segment, error);
    if (r == -EEXIST && is_one_file)
        return error_set(error, -EBUSY, "another profd is writing %s; wait until it has finished", store);
    if (r == -EEXIST || r == -EBUSY)
        return explain(is_one_file ? r : -EEXIST, name, error);

    if (r == 0)
        r = import_windows(recording, name, feed, error);
    if (r == 0 && is_new && segment_has_moved(recording->segment))
        r = error_set(error, -EIO, "%s was removed meanwhile", path);
    if (r == 0 && is_new)
        r = draft_publish(path, recording->path, error);
    if (r < 0 && is_new && !(recording->segment && segment_has_moved(recording->segment)))
        unlink(path);
    return explain(r, name, error);
}

static int delete_file(const char *path, Error *error)
{
    SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return error_set(error, -EBUSY, "%s is still being recorded; stop that first", path);
    int r = store_remove_segment(path);
    return r < 0 ? error_set(error, r, "cannot delete %s: %m", path) : 0;
}

int recording_delete(const char *store, const char *name, Error *error)
{
    char path[PATH_MAX];
    path_of(store, name, path);
    AUTO(segment_free) Segment *segment = NULL;
    int r = store_is_one_file(store) ? segment_open(path, SEGMENT_UPKEEP, &segment, error) : delete_file(path, error);
    if (segment)
        r = segment_delete_recording(segment, name, error);
    if (r == -ENOENT)
        return error_set(error, r, "%s has no recording '%s'; profctl list recordings shows the names", store, name);
    return r;
}
