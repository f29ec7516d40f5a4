#include "query/tracks/spans.h"

#include <inttypes.h>

#include "query/tracks/span_spread.h"

/* The most tracks without a whole call that get a note each. */
#define MOST_NAMED_UNMATCHED 5

static const Column first_columns[] = {
    {LABEL_RECORDING, .kind = COLUMN_TEXT}, {LABEL_HOST, .kind = COLUMN_TEXT},
    {LABEL_PID, .kind = COLUMN_COUNT},      {"comm", .kind = COLUMN_TEXT},
    {LABEL_SPAN_NODE, .kind = COLUMN_TEXT}, {LABEL_SPAN_NAME, .kind = COLUMN_TEXT},
    {LABEL_SPAN_KIND, COLUMN_TEXT, ""},     {LABEL_SPAN_ADDRESS, COLUMN_TEXT, ""},
    {LABEL_INSTANCE, COLUMN_COUNT, ""},
};

static const Column figure_columns[] = {
    {"count", COLUMN_COUNT, "CALLS"},
    {"sum", COLUMN_DURATION, "TOTAL"},
    {"outermost", .kind = COLUMN_DURATION},
    {"min", COLUMN_DURATION, ""},
    {"mean", .kind = COLUMN_DURATION},
    {"p50", .kind = COLUMN_DURATION},
    {"p99", .kind = COLUMN_DURATION},
    {"max", .kind = COLUMN_DURATION},
    {"histogram", COLUMN_NUMBERS, "MIN TO MAX"},
    {"histogram_bounds_ns", COLUMN_NUMBERS, ""},
    {"threads", COLUMN_COUNT, ""},
    {"intra_process_count", COLUMN_COUNT, ""},
    {"starts_without_end", COLUMN_COUNT, ""},
    {"ends_without_start", COLUMN_COUNT, ""},
};

static const Column timer_columns[] = {
    {"period", .kind = COLUMN_DURATION},
    {"jitter", .kind = COLUMN_DURATION},
    {"max_jitter", COLUMN_DURATION, "MAX JITTER"},
    {"overruns", .kind = COLUMN_COUNT},
};

static const Column last_columns[] = {{LABEL_SPAN_TOPIC, COLUMN_TEXT, ""},
                                      {LABEL_SPAN_FILE, COLUMN_TEXT, ""},
                                      {LABEL_SPAN_SYMBOL, COLUMN_TEXT, ""},
                                      {LABEL_SPAN_CATEGORY, COLUMN_TEXT, ""}};

void spans_add_name_columns(Table *table, const Tracks *tracks)
{
    track_add_columns(table, tracks, first_columns, COUNT_OF(first_columns));
}

void spans_add_name_cells(Table *table, const SelectedTrack *track)
{
    track_add_labels(table, track, first_columns, COUNT_OF(first_columns));
}

static bool has_spans(const SpanSums *sums)
{
    return sums->count || sums->starts_without_end || sums->ends_without_start;
}

static int by_time_taken(const void *left, const void *right)
{
    const SpanSums *a = &((const SelectedTrack *)left)->spans, *b = &((const SelectedTrack *)right)->spans;
    return COMPARE(has_spans(b), has_spans(a)) ?: COMPARE(!a->count, !b->count) ?: COMPARE(b->outermost_ns, a->outermost_ns)
               ?: tracks_compare_order(left, right);
}

static void drop_unmatched(Tracks *tracks, Report *report)
{
    size_t kept = tracks->all.count;
    while (kept && !tracks->all.items[kept - 1].spans.count)
        kept--;
    size_t dropped = tracks->all.count - kept;
    for (size_t i = 0; i < MINIMUM(dropped, MOST_NAMED_UNMATCHED); i++) {
        const SelectedTrack *track = &tracks->all.items[kept + i];
        uint64_t starts = track->spans.starts_without_end, ends = track->spans.ends_without_start;
        report_add_note(report,
                        "%.200s in process %s has no whole call and so no row, but %" PRIu64 " start%s and %" PRIu64
                        " end%s",
                        track_label(track, LABEL_SPAN_NAME), track_label(track, LABEL_PID), starts,
                        starts == 1 ? "" : "s", ends, ends == 1 ? "" : "s");
    }
    if (dropped > MOST_NAMED_UNMATCHED)
        report_add_note(report, "the same goes for %zu more; profctl timeline shows them all",
                        dropped - MOST_NAMED_UNMATCHED);
    tracks_truncate(tracks, kept);
}

int spans_open(const SelectionRequest *request, PreopenedStore *store, Tracks *tracks, Report *report, Error *error)
{
    int r = tracks_open(request, TRACKS_OF_SPANS, store, tracks, report, error);
    if (r < 0)
        return r;
    report->title = "spans";
    ARRAY_SORT(&tracks->all, by_time_taken);
    while (tracks->all.count && !has_spans(&tracks->all.items[tracks->all.count - 1].spans))
        tracks_truncate(tracks, tracks->all.count - 1);
    if (!tracks->all.count)
        tracks_explain_nothing(tracks, TRACKS_OF_SPANS, report);
    else if (quality_lost(&report->quality))
        report_add_note(report, "events were lost, so calls are missing, and one across a loss may seem too long");
    drop_unmatched(tracks, report);
    return report->table.failed ? error_memory(error) : 0;
}

typedef struct SpanTableBuilder {
    const SpansRequest *request;
    Tracks tracks;
    ARRAY(TimeRanges) blind_times; /* for each segment */
    ARRAY(Spread) spreads;         /* for each track */
    bool has_recursion;
    Report *report;
} SpanTableBuilder;

static void builder_release(SpanTableBuilder *builder)
{
    tracks_release(&builder->tracks);
    ARRAY_EACH(times, &builder->blind_times)
        array_release(times);
    array_release(&builder->blind_times);
    array_release(&builder->spreads);
}

static int measure(SpanTableBuilder *builder)
{
    const Tracks *tracks = &builder->tracks;
    if (ARRAY_EXTEND(&builder->blind_times, tracks->segments.count) < 0 ||
        ARRAY_EXTEND(&builder->spreads, tracks->all.count) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < tracks->segments.count; i++)
        spread_find_blind_times(&tracks->segments.items[i], &builder->blind_times.items[i]);
    uint64_t doubtful = 0;
    for (size_t i = 0; i < tracks->all.count; i++) {
        const SelectedTrack *track = &tracks->all.items[i];
        Spread *spread = &builder->spreads.items[i];
        if (spread_measure(track, tracks->range, &builder->blind_times.items[track->segment], spread) < 0)
            return -ENOMEM;
        builder->has_recursion |= track->spans.outermost_ns != track->spans.sum_ns;
        doubtful += spread->doubtful_intervals;
    }
    if (doubtful)
        report_add_note(builder->report,
                        "jitter leaves out %" PRIu64 " long interval%s that a pause or a loss may explain", doubtful,
                        doubtful == 1 ? "" : "s");
    return 0;
}

static void add_call_cells(const SpanTableBuilder *builder, const SpanSums *sums, const Spread *spread)
{
    Table *table = &builder->report->table;
    table_number(table, true, (int64_t)sums->count);
    table_number(table, true, sums->sum_ns);
    if (builder->has_recursion || !builder->request->is_for_people)
        table_number(table, true, sums->outermost_ns);
    else
        table_blanks(table, 1);
    const int64_t durations_ns[] = {sums->min_ns, sums->sum_ns / (int64_t)sums->count, spread->p50_ns, spread->p99_ns,
                                    sums->max_ns};
    for (size_t i = 0; i < COUNT_OF(durations_ns); i++)
        table_number(table, true, durations_ns[i]);
    table_numbers(table, spread->buckets, SPREAD_BUCKETS);
    table_numbers(table, spread->bounds_ns, SPREAD_BUCKETS);
    const uint64_t counts[] = {spread->threads, sums->intra_process_count, sums->starts_without_end,
                               sums->ends_without_start};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        table_number(table, true, (int64_t)counts[i]);
}

static void add_timer_cells(Table *table, const SelectedTrack *track, const Spread *spread)
{
    track_add_labels(table, track, &(Column){LABEL_SPAN_PERIOD, .kind = COLUMN_COUNT}, 1);
    if (!spread->period_ns)
        return table_blanks(table, COUNT_OF(timer_columns) - 1);
    table_number(table, spread->has_jitter, spread->jitter_ns);
    table_number(table, spread->has_jitter, spread->max_jitter_ns);
    table_number(table, true, (int64_t)spread->overruns);
}

static void add_rows(const SpanTableBuilder *builder, bool has_calls, bool has_timers)
{
    Table *table = &builder->report->table;
    for (size_t i = 0; i < builder->spreads.count; i++) {
        const SelectedTrack *track = &builder->tracks.all.items[i];
        const Spread *spread = &builder->spreads.items[i];
        if (!has_calls && !spread->period_ns)
            continue;
        if (table->has_sections)
            table_text(table, has_calls ? "calls" : "timers");
        spans_add_name_cells(table, track);
        if (has_calls)
            add_call_cells(builder, &track->spans, spread);
        else
            table_blanks(table, COUNT_OF(figure_columns));
        if (has_timers)
            add_timer_cells(table, track, spread);
        else
            table_blanks(table, COUNT_OF(timer_columns));
        track_add_labels(table, track, last_columns, COUNT_OF(last_columns));
    }
}

int spans_run(const SpansRequest *request, PreopenedStore *store, Report *report, Error *error)
{
    SCOPED(builder_release) SpanTableBuilder builder = {request, .report = report};
    int r = spans_open(&request->selection, store, &builder.tracks, report, error);
    if (r < 0)
        return r;
    tracks_limit(&builder.tracks, request->limit, report);
    if (measure(&builder) < 0)
        return error_memory(error);

    Table *table = &report->table;
    table->has_sections = request->is_for_people;
    table_add_columns(table, &(Column){"section", COLUMN_TEXT, ""}, table->has_sections);
    spans_add_name_columns(table, &builder.tracks);
    table_add_columns(table, figure_columns, COUNT_OF(figure_columns));
    table_add_columns(table, timer_columns, COUNT_OF(timer_columns));
    table_add_columns(table, last_columns, COUNT_OF(last_columns));
    add_rows(&builder, true, !table->has_sections);
    if (table->has_sections)
        add_rows(&builder, false, true);
    return table->failed ? error_memory(error) : tracks_check(&builder.tracks, error);
}
