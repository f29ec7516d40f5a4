#include "store/retention/retention.h"

#include "base/clock.h"
#include "base/log.h"
#include "store/damage.h"
#include "store/layout.h"
#include "store/retention/reach.h"
#include "store/write/segment.h"

#define SEGMENT_MOST_BYTES (1 * GIB)
#define SEGMENT_UNLIMITED_BYTES (100 * MIB)
#define CACHE_MOST_BYTES (256 * MIB)

typedef struct Closed {
    const char *path;
    int64_t day_ns;
    uint64_t bytes;
} Closed;

typedef ARRAY(Closed) ClosedSegments;

uint64_t retention_segment_bytes(Retention retention)
{
    return retention.bytes ? MINIMUM(retention.bytes / 10, SEGMENT_MOST_BYTES) : SEGMENT_UNLIMITED_BYTES;
}

uint64_t retention_cache_bytes(Retention retention)
{
    return retention.bytes ? MINIMUM(retention.bytes / 8, CACHE_MOST_BYTES) : CACHE_MOST_BYTES;
}

/* A segment goes when all of it is too old, so it covers a small part of the age. */
int64_t retention_segment_ns(Retention retention)
{
    int64_t hours = 24;
    while (retention.age_ns && hours > 1 && (24 % hours || 7 * hours * NS_PER_HOUR > retention.age_ns))
        hours--;
    return hours * NS_PER_HOUR;
}

static void remove_segment(Closed *segment, const char *reason)
{
    int r = store_remove_segment(segment->path);
    if (r < 0)
        log_error("cannot delete %s, which is past %s: %s", segment->path, reason, strerror(-r));
    else
        log_info("deleted %s, which was past %s", path_base(segment->path), reason);
    segment->bytes = 0;
}

/* One that cannot be read is judged by its name. */
static int64_t end_of(const char *path)
{
    AUTO(segment_free) Segment *segment = NULL;
    Error error;
    if (damage_is_marked(path) || segment_open(path, SEGMENT_UPKEEP, &segment, &error) < 0)
        return store_day_of(path) + HISTORY_REACH_NS;
    return segment_end_ns(segment);
}

static bool ends_before(const Closed *closed, int64_t time_ns)
{
    return closed->day_ns < time_ns &&
           (closed->day_ns + HISTORY_REACH_NS <= time_ns || end_of(closed->path) <= time_ns);
}

/* False if another try may do better. */
static bool thin(const RetentionPass *pass, Closed *closed)
{
    uint32_t id;
    const char *name = path_base(closed->path);
    if (interner_find(pass->thinned, name, strlen(name), &id) || damage_is_marked(closed->path))
        return true;
    Segment *segment = NULL;
    Error error;
    int r = segment_open(closed->path, SEGMENT_UPKEEP, &segment, &error);
    if (r == 0)
        r = segment_thin(segment, &error);
    if (r > 0)
        log_info("thinned %s to hourly sums, to stay within max-size", name);
    segment_free(segment);
    if (r < 0)
        log_warning("cannot thin %s", error.message);
    if (r == -EBADMSG)
        damage_mark(closed->path);
    bool is_settled = r >= 0 || r == -EBADMSG || r == -EPROTONOSUPPORT;
    if (is_settled)
        interner_add_string(pass->thinned, name, &id);
    /* While a query reads it, it keeps its size. Judging by that would delete others for nothing. */
    closed->bytes =
        r > 0 ? MINIMUM(store_segment_bytes(closed->path), (uint64_t)r * KIB) : store_segment_bytes(closed->path);
    return is_settled;
}

static uint64_t bytes_of(const ClosedSegments *segments, size_t first)
{
    uint64_t bytes = 0;
    for (size_t i = first; i < segments->count; i++)
        bytes += segments->items[i].bytes;
    return bytes;
}

static void record_cut(const RetentionPass *pass, const ClosedSegments *segments, size_t first_kept)
{
    if (first_kept == segments->count) {
        if (pass->open)
            reach_record_cut(segment_path(pass->open), segment_start_ns(pass->open));
        return;
    }

    const Closed *oldest = &segments->items[first_kept];
    AUTO(segment_free) Segment *segment = NULL;
    int64_t start_ns = 0;
    if (!damage_is_marked(oldest->path) && segment_open(oldest->path, SEGMENT_UPKEEP, &segment, &(Error){0}) == 0)
        start_ns = segment_start_ns(segment);
    reach_record_cut(oldest->path, start_ns ?: oldest->day_ns);
}

static void delete_oldest(const RetentionPass *pass, ClosedSegments *segments, uint64_t room)
{
    bool has_cut = false;
    size_t first_kept = 0;
    for (; first_kept < segments->count && bytes_of(segments, first_kept) > room; first_kept++) {
        Closed *closed = &segments->items[first_kept];
        if (!closed->bytes)
            continue;
        has_cut |= closed->day_ns <= pass->wall_ns;
        remove_segment(closed, "max-size");
    }
    if (has_cut)
        record_cut(pass, segments, first_kept);
}

/* The newest half of the room keeps its windows. In the rest, a segment is thinned before any is deleted. */
static bool keep_size(const RetentionPass *pass, ClosedSegments *segments)
{
    uint64_t room = pass->limits.bytes - retention_cache_bytes(pass->limits) - retention_segment_bytes(pass->limits) -
                    2 * SEGMENT_LOG_BYTES;
    for (size_t i = 0; i < segments->count && bytes_of(segments, 0) > room; i++)
        if (segments->items[i].bytes && bytes_of(segments, i) > room / 2 && !thin(pass, &segments->items[i]) &&
            pass->may_put_off && store_check_space(pass->directory, SEGMENT_LOG_BYTES, &(Error){0}) == 0)
            return false;
    delete_oldest(pass, segments, room);
    return true;
}

bool retention_apply(const RetentionPass *pass)
{
    SCOPED(strings_release) StringArray paths = {0};
    SCOPED(array_release) ClosedSegments segments = {0};
    store_list(pass->directory, HISTORY_PREFIX, &paths);
    if (pass->thinned->count > 2 * paths.count)
        interner_release(pass->thinned);
    /* Days that are yet to come were written under a wrong clock, and are the first to make room. */
    size_t first = 0;
    while (first < paths.count && store_day_of(paths.items[first]) <= pass->wall_ns)
        first++;
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[(first + i) % paths.count];
        Closed closed = {path, store_day_of(path), store_segment_bytes(path)};
        if (closed.day_ns < 0 || (pass->open && string_equal(path, segment_path(pass->open))))
            continue;
        if (pass->limits.age_ns && ends_before(&closed, pass->trusted_ns - pass->limits.age_ns))
            remove_segment(&closed, "retention");
        else if (ARRAY_PUSH(&segments, closed) < 0)
            return false;
    }
    return !pass->limits.bytes || keep_size(pass, &segments);
}
