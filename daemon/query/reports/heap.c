/* report heap: what each process has allocated, holds and has likely leaked. */
#include "base/clock.h"
#include "query/reports/report_parts.h"
#include "query/tracks/heaps.h"

static const Column name_columns[] = {
    {LABEL_RECORDING, .kind = COLUMN_TEXT}, {LABEL_HOST, .kind = COLUMN_TEXT},  {LABEL_PID, .kind = COLUMN_COUNT},
    {"comm", .kind = COLUMN_TEXT},          {LABEL_INSTANCE, COLUMN_COUNT, ""},
};

static const Column columns[] = {
    {"allocations", .kind = COLUMN_COUNT},          {"allocated_bytes", COLUMN_BYTES, "ALLOCATED"},
    {"mean_size_bytes", COLUMN_BYTES, "MEAN SIZE"}, {"mean_lifetime", COLUMN_DURATION, "MEAN LIFE"},
    {"peak_bytes", COLUMN_BYTES, "PEAK"},           {"live_bytes", COLUMN_BYTES, "LIVE"},
    {"live_blocks", COLUMN_COUNT, "BLOCKS"},        {"leak_bytes", COLUMN_BYTES, "LIKELY LEAK"},
    {"leak_bytes_per_s", COLUMN_BYTES, "LEAK/s"},   {"releases", COLUMN_COUNT, ""},
    {"unknown_releases", COLUMN_COUNT, ""},         {"null_releases", COLUMN_COUNT, ""},
    {"reused_while_live", COLUMN_COUNT, ""},        {"failures", COLUMN_COUNT, ""},
};

static void add_row(Table *table, const SelectedTrack *track, Leak leak)
{
    const HeapSums *sums = &track->heap;
    uint64_t allocations = heap_allocation_count(sums), releases = sums->changes[HEAP_RELEASE];
    bool knows_live = !sums->has_holes;
    track_add_labels(table, track, name_columns, COUNT_OF(name_columns));
    table_number(table, true, (int64_t)allocations);
    table_real(table, true, (double)sums->allocated_bytes);
    table_real(table, allocations, share_of(sums->allocated_bytes, allocations));
    table_number(table, releases, releases ? (int64_t)(sums->lifetimes_ns / releases) : 0);
    table_real(table, knows_live, (double)heap_peak_bytes(sums));
    table_real(table, knows_live, (double)sums->live_bytes);
    table_number(table, knows_live, sums->live_blocks);
    table_real(table, leak.is_known, (double)leak.bytes);
    table_real(table, leak.is_known, leak.bytes ? (double)leak.bytes * NS_PER_S / (double)leak.duration_ns : 0);
    const HeapChangeKind counted[] = {HEAP_RELEASE, HEAP_UNKNOWN_RELEASE, HEAP_NULL_RELEASE, HEAP_REUSE, HEAP_FAILURE};
    for (size_t i = 0; i < COUNT_OF(counted); i++)
        table_number(table, true, (int64_t)sums->changes[counted[i]]);
}

static void note_leak(const Tracks *tracks, const SelectedTrack *track, Report *report)
{
    if (reader_has_type(tracks->segments.items[track->segment].database, profile_type_alloc_space.name))
        report_add_note(report,
                        "to see who allocated what is live: profctl query 'inuse_space{recording=\"%s\",pid=\"%s\"}'",
                        track_label(track, LABEL_RECORDING), track_label(track, LABEL_PID));
    else
        report_add_note(report, "a trace has no stacks; to see who allocates what leaks, record with --sources heap");
}

static int run(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report, Error *error)
{
    if (by->count)
        return error_set(error, -EINVAL,
                         "report heap takes no --by: its rows are processes, whose peaks do not add up");
    SCOPED(tracks_release) Tracks tracks = {0};
    int r = heaps_open(&request->selection, store, &tracks, report, error);
    if (r < 0)
        return r;
    tracks_limit(&tracks, request->limit, report);

    Table *table = &report->table;
    track_add_columns(table, &tracks, name_columns, COUNT_OF(name_columns));
    table_add_columns(table, columns, COUNT_OF(columns));
    const SelectedTrack *leakiest = NULL;
    int64_t most_bytes = 0;
    bool has_holes = false;
    ARRAY_EACH(track, &tracks.all) {
        Leak leak = track->heap.has_holes ? (Leak){0} : heap_likely_leak(track, tracks.range);
        add_row(table, track, leak);
        has_holes |= track->heap.has_holes;
        leakiest = leak.bytes > most_bytes ? track : leakiest;
        most_bytes = MAXIMUM(most_bytes, leak.bytes);
    }
    if (leakiest)
        note_leak(&tracks, leakiest, report);
    if (has_holes)
        report_add_note(report, "what is live is not known for a process some of whose changes were not stored");
    return tracks_check(&tracks, error);
}

const ReportKind report_heap = {.run = run};
