#include "query/tracks/heaps.h"

#include "base/clock.h"
#include "query/select/series_iterator.h"

#define LEAK_PARTS 10
#define LEAK_LEAST_NS (250 * NS_PER_MS)

/* Finds the heaps that the counters of one segment belong to. */
typedef struct HeapMatcher {
    Interner processes;
    IdArray track_of_process;
    Buffer identity;
} HeapMatcher;

static void matcher_release(HeapMatcher *matcher)
{
    interner_release(&matcher->processes);
    array_release(&matcher->track_of_process);
    buffer_release(&matcher->identity);
}

static const char *identify(HeapMatcher *matcher, Labels labels)
{
    static const char *const names[] = {LABEL_RECORDING, LABEL_HOST, LABEL_PID, LABEL_INSTANCE, "comm"};
    buffer_clear(&matcher->identity);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        buffer_printf(&matcher->identity, "%s\n", labels_get(labels, names[i]));
    return buffer_text(&matcher->identity);
}

/* A SeriesSelect, whose key is the track of the heap that a counter of live bytes belongs to. */
static int select_series(void *context, StoredSeries *series, uint32_t *ret_key, UNUSED Error *error)
{
    HeapMatcher *matcher = context;
    if (!string_equal(series->type, COUNTER_HEAP_LIVE))
        return 0;

    const char *identity = identify(matcher, labels_in(&series->labels));
    uint32_t id;
    if (!interner_find(&matcher->processes, identity, strlen(identity), &id))
        return 0;
    *ret_key = matcher->track_of_process.items[id];
    return 1;
}

static int list_processes(HeapMatcher *matcher, const Tracks *tracks, size_t segment)
{
    for (uint32_t i = 0; i < tracks->all.count; i++) {
        const SelectedTrack *track = &tracks->all.items[i];
        if (track->segment != segment)
            continue;
        uint32_t id;
        int r = interner_add_string(&matcher->processes, identify(matcher, labels_in(&track->labels)), &id);
        if (r < 0)
            return r;
        if (r > 0 && ARRAY_PUSH(&matcher->track_of_process, i) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* A heap outlasts its last change. Its counter goes on for as long as it was watched. */
static int find_ends(Tracks *tracks, size_t index, Error *error)
{
    const SelectedSegment *segment = &tracks->segments.items[index];
    SCOPED(matcher_release) HeapMatcher matcher = {0};
    if (list_processes(&matcher, tracks, index) < 0)
        return error_memory(error);

    SCOPED(series_iterator_release)
    SeriesIterator iterator = series_iterator(segment->database, select_series, &matcher);
    ARRAY_EACH(window, &segment->windows) {
        int r;
        series_iterator_start(&iterator, window, RECORDS_OF_COUNTERS);
        while ((r = series_iterator_next(&iterator, error)) > 0) {
            HeapSums *heap = &tracks->all.items[iterator.key].heap;
            Point point = iterator.points.point;
            heap->last_ns = MAXIMUM(heap->last_ns, point.start_ns + point.duration_ns);
        }
        if (r < 0)
            return r;
    }
    return matcher.identity.failed ? error_memory(error) : 0;
}

static bool was_there(const SelectedTrack *track, TimeRange range)
{
    return heap_has_changes(&track->heap) ||
           (track->heap.first_ns < range.start_ns && track->heap.last_ns > range.start_ns);
}

static int by_peak(const void *left, const void *right, void *context)
{
    const SelectedTrack *a = left, *b = right;
    const TimeRange *range = context;
    return COMPARE(was_there(b, *range), was_there(a, *range)) ?: COMPARE(heap_peak_bytes(&b->heap), heap_peak_bytes(&a->heap))
               ?: tracks_compare_order(a, b);
}

int heaps_open(const SelectionRequest *request, PreopenedStore *store, Tracks *tracks, Report *report, Error *error)
{
    int r = tracks_open(request, TRACKS_OF_HEAPS, store, tracks, report, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < tracks->segments.count; i++) {
        r = find_ends(tracks, i, error);
        if (r < 0)
            return r;
    }

    report->title = "heap";
    if (tracks->all.count)
        qsort_r(tracks->all.items, tracks->all.count, sizeof *tracks->all.items, by_peak, &tracks->range);
    size_t kept = 0;
    while (kept < tracks->all.count && was_there(&tracks->all.items[kept], tracks->range))
        kept++;
    tracks_truncate(tracks, kept);
    if (!kept)
        tracks_explain_nothing(tracks, TRACKS_OF_HEAPS, report);
    else if (quality_lost(&report->quality))
        report_add_note(report,
                        "events were lost, so allocations are missing, and blocks that were freed may seem live");
    return report->table.failed ? error_memory(error) : 0;
}

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

/*
 * What is live in the end is sorted by when it was allocated. A leak has left something in most parts of the time,
 * while start-up and the blocks still in use stand out in a few.
 */
READS_TRACKS Leak heap_likely_leak(const SelectedTrack *track, TimeRange range)
{
    const HeapSums *sums = &track->heap;
    range = (TimeRange){MAXIMUM(range.start_ns, sums->first_ns), MINIMUM(range.end_ns - 1, sums->last_ns) + 1};
    Leak leak = {.duration_ns = range.end_ns - range.start_ns};
    leak.is_known = leak.duration_ns >= LEAK_LEAST_NS;
    if (!leak.is_known || sums->live_blocks <= LEAK_PARTS / 2)
        return leak;

    uint64_t kept[LEAK_PARTS] = {0}, part_ns = ((uint64_t)leak.duration_ns + LEAK_PARTS - 1) / LEAK_PARTS;
    HEAP_CHANGES_EACH(change, track) {
        int64_t born_ns = change.time_ns - change.age_ns;
        uint64_t sign = (uint64_t)(heap_change_allocates(change.kind) - heap_change_releases(change.kind));
        if (change.time_ns < range.end_ns && born_ns >= range.start_ns)
            kept[(uint64_t)(born_ns - range.start_ns) / part_ns] += sign * change.size;
    }
    double sorted[LEAK_PARTS], total = 0;
    for (size_t i = 0; i < LEAK_PARTS; i++)
        sorted[i] = (double)MAXIMUM((int64_t)kept[i], 0);
    array_sort(sorted, LEAK_PARTS, sizeof *sorted, by_value);
    double usual = sorted[LEAK_PARTS / 2 - 1];
    for (size_t i = 0; i < LEAK_PARTS; i++)
        total += sorted[i] > 2 * usual ? usual : sorted[i];
    leak.bytes = total < (double)sums->live_bytes ? (int64_t)total : sums->live_bytes;
    return leak;
}
