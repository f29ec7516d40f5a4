#include "query/tracks/heaps.h"

#include "base/clock.h"
#include "query/reports/report_parts.h"
#include "store/format/counter_chunk.h"

#define LEAK_PARTS 10
#define LEAK_LEAST_NS (250 * NS_PER_MS)
#define NOT_A_HEAP UINT32_MAX

/* Finds the heaps that the counters of one segment belong to. */
typedef struct Matching {
    Interner processes;
    IdArray track_of_process;
    IdArray track_of_series; /* its track + 1, NOT_A_HEAP, or 0 until it is met */
    StoredSeries series;
    Buffer identity;
} Matching;

static void matching_release(Matching *matching)
{
    interner_release(&matching->processes);
    array_release(&matching->track_of_process);
    array_release(&matching->track_of_series);
    buffer_release(&matching->series.labels);
    buffer_release(&matching->identity);
}

static const char *identify(Matching *matching, Labels labels)
{
    static const char *const names[] = {LABEL_RECORDING, LABEL_HOST, LABEL_PID, LABEL_INSTANCE, "comm"};
    buffer_clear(&matching->identity);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        buffer_printf(&matching->identity, "%s\n", labels_get(labels, names[i]));
    return buffer_text(&matching->identity);
}

static uint32_t track_of_counter(Matching *matching, Database *database, uint32_t series)
{
    reader_series(database, series, &matching->series);
    const char *identity = identify(matching, labels_in(&matching->series.labels));
    uint32_t id;
    return !database->failure && string_equal(matching->series.type, COUNTER_HEAP_LIVE) &&
                   interner_find(&matching->processes, identity, strlen(identity), &id)
               ? matching->track_of_process.items[id] + 1
               : NOT_A_HEAP;
}

/* A heap outlasts its last change. Its counter goes on for as long as it was watched. */
static int find_ends(Tracks *tracks, size_t segment)
{
    SCOPED(matching_release) Matching matching = {0};
    Database *database = tracks->segments.items[segment].database;
    for (uint32_t i = 0, id; i < tracks->all.count; i++) {
        const SelectedTrack *track = &tracks->all.items[i];
        int r = track->segment == segment
                    ? interner_add_string(&matching.processes, identify(&matching, labels_in(&track->labels)), &id)
                    : 0;
        if (r < 0 || (r > 0 && ARRAY_PUSH(&matching.track_of_process, i) < 0))
            return -ENOMEM;
    }
    if (ARRAY_EXTEND(&matching.track_of_series, reader_series_count(database)) < 0)
        return -ENOMEM;
    ARRAY_EACH(window, &tracks->segments.items[segment].windows)
        for (PointReader reader = point_reader(database, window->id, window->range.start_ns);
             point_reader_next(&reader) && reader.series < matching.track_of_series.count;) {
            uint32_t *track = &matching.track_of_series.items[reader.series];
            *track = *track ?: track_of_counter(&matching, database, reader.series);
            if (*track == NOT_A_HEAP)
                continue;
            int64_t *last_ns = &tracks->all.items[*track - 1].heap.last_ns;
            *last_ns = MAXIMUM(*last_ns, reader.point.start_ns + reader.point.duration_ns);
        }
    return matching.identity.failed ? -ENOMEM : 0;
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
    for (size_t i = 0; r == 0 && i < tracks->segments.count; i++)
        r = find_ends(tracks, i) < 0 ? error_memory(error) : 0;
    if (r < 0)
        return r;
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
        REPORT_NOTE(report, "events were lost, so allocations are missing, and blocks that were freed may seem live");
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
