#include "query/tracks/tracks.h"

#include "base/saturate.h"
#include "query/select/coverage.h"
#include "query/select/series_iterator.h"

#define TERMINAL_WIDTH 120

static const struct {
    const ProfileType *type;
    SourceSet sources;
    const char *plural, *example_label, *how_to_get;
} kinds[] = {
    [TRACKS_OF_SPANS] = {&profile_type_span, SOURCE_BIT(SOURCE_SPANS) | SOURCE_BIT(SOURCE_ROS2), "spans",
                         LABEL_SPAN_NAME,
                         "record with --span FILE:FUNCTION or --sources ros2, or import a trace with the events "
                         "ros2:callback_start and ros2:callback_end"},
    [TRACKS_OF_HEAPS] = {&profile_type_heap_change, SOURCE_BIT(SOURCE_HEAP), "allocations", "comm",
                         "record with --sources heap, or import a trace with the events lttng_ust_libc:*"},
};

typedef struct TrackScan {
    TrackKind kind;
    Tracks *tracks;
    Report *report;
    Coverage coverage;
} TrackScan;

/* One segment's part, which counts only if all of it can be read. */
typedef struct SegmentTracks {
    const ProfileType *type;
    Interner identities;
    Buffer identity;
    Tracks found;
} SegmentTracks;

static void scan_release(TrackScan *scan)
{
    coverage_release(&scan->coverage);
}

static void part_release(SegmentTracks *part)
{
    interner_release(&part->identities);
    buffer_release(&part->identity);
    tracks_release(&part->found);
}

static void track_release(SelectedTrack *track)
{
    buffer_release(&track->labels);
    array_release(&track->chunks);
    array_release(&track->plan.pieces);
}

void tracks_release(Tracks *tracks)
{
    ARRAY_EACH(track, &tracks->all)
        track_release(track);
    array_release(&tracks->all);
    selected_segments_release(&tracks->segments);
}

static size_t label_count(const Buffer *labels)
{
    size_t ends = 0;
    for (size_t i = 0; i < labels->size; i++)
        ends += !labels->bytes[i];
    return ends / 2;
}

/* A callback stays the same when more is learnt about it. Anything else is known by all its labels. */
static void identify(Labels labels, Buffer *identity)
{
    static const char *const lasting[] = {LABEL_RECORDING,    LABEL_HOST,     LABEL_PID,
                                          LABEL_SPAN_ADDRESS, LABEL_INSTANCE, LABEL_PROCESS_INSTANCE};
    buffer_clear(identity);
    if (!*labels_get(labels, LABEL_SPAN_ADDRESS))
        return buffer_append(identity, labels.bytes, labels.size);
    for (size_t i = 0; i < COUNT_OF(lasting); i++)
        LABELS_EACH(name, labels)
            if (string_equal(name, lasting[i]))
                labels_add(identity, name, label_value(name));
}

/* A SeriesSelect, whose key is a track. The selector is applied later, once each track has its fullest labels. */
static int select_series(void *context, StoredSeries *series, uint32_t *ret_key, Error *error)
{
    SegmentTracks *part = context;
    if (!string_equal(series->type, part->type->name))
        return 0;

    identify(labels_in(&series->labels), &part->identity);
    if (part->identity.failed ||
        interner_add(&part->identities, buffer_text(&part->identity), part->identity.size, ret_key) < 0)
        return error_memory(error);
    if (ARRAY_EXTEND(&part->found.all, *ret_key + 1) < 0)
        return error_memory(error);

    SelectedTrack *track = &part->found.all.items[*ret_key];
    if (label_count(&series->labels) > label_count(&track->labels))
        track->labels = EXCHANGE(series->labels, track->labels);
    return 1;
}

static int find_tracks(SegmentTracks *part, const SelectedSegment *segment, Error *error)
{
    if (!selected_segment_has_tracks(segment))
        return 0;

    SCOPED(series_iterator_release) SeriesIterator iterator = series_iterator(segment->database, select_series, part);
    ARRAY_EACH(window, &segment->windows) {
        int r;
        series_iterator_start(&iterator, window, RECORDS_OF_TRACKS);
        while ((r = series_iterator_next(&iterator, error)) > 0)
            if (ARRAY_PUSH(&part->found.all.items[iterator.key].chunks, iterator.track_chunk) < 0)
                return error_memory(error);
        if (r < 0)
            return r;
    }
    return 0;
}

static void sum_up(const TrackScan *scan, SelectedTrack *track)
{
    TimeRange range = scan->tracks->range;
    HeapPlan *plan = scan->tracks->makes_plans ? &track->plan : NULL;
    ARRAY_EACH(chunk, &track->chunks) {
        TrackCursor items = track_chunk_items(track->database, chunk);
        int r = scan->kind == TRACKS_OF_SPANS ? span_sums_add(&track->spans, items, range)
                                              : heap_sums_add(&track->heap, plan, items, range);
        if (r == -EBADMSG)
            database_damaged(track->database);
        reader_has_memory(track->database, r);
    }
}

/* Losses before the range matter to a heap, since they change what is live. */
static int add_coverage(TrackScan *scan, const SelectedSegment *segment)
{
    TimeRange range = scan->tracks->range;
    SCOPED(array_release) StoredWindows windows = {0};
    ARRAY_EACH(window, &segment->windows)
        if (window->range.start_ns < range.end_ns &&
            (window->range.end_ns >= range.start_ns || scan->kind == TRACKS_OF_HEAPS) &&
            ARRAY_PUSH(&windows, *window) < 0)
            return -ENOMEM;
    SelectedSegment inside = {segment->database, windows, segment->recordings};
    if (coverage_add(&scan->coverage, &inside, &scan->report->quality) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < windows.count && !segment->database->failure; i++) {
        TimeRange own = windows.items[i].range;
        int64_t overlap_ns = MAXIMUM(MINIMUM(own.end_ns, range.end_ns) - MAXIMUM(own.start_ns, range.start_ns), 0);
        int64_t *collected_ns = &scan->report->collected_ns;
        saturate_add(collected_ns, MINIMUM(overlap_ns, scan->coverage.window_collected_ns.items[i]));
    }
    return 0;
}

static int open_segment(void *context, const SelectedSegment *segment, Error *error)
{
    TrackScan *scan = context;
    Tracks *tracks = scan->tracks;
    SCOPED(part_release) SegmentTracks part = {.type = kinds[scan->kind].type};
    int r = find_tracks(&part, segment, error);
    if (r < 0)
        return r;
    ARRAY_EACH(track, &part.found.all) {
        r = selector_matches(&scan->coverage.selection->selector, labels_in(&track->labels), NULL, error);
        if (r < 0)
            return r;
        tracks->unselected += r == 0;
        track->database = segment->database;
        track->segment = tracks->segments.count;
        if (r == 0)
            track_release(track);
        sum_up(scan, track);
    }
    if (add_coverage(scan, segment) < 0)
        return error_memory(error);
    if (segment->database->failure)
        return 0;

    ARRAY_EACH(window, &segment->windows)
        tracks->sources |= window->sources;
    size_t before = tracks->all.count;
    if (ARRAY_RESERVE(&tracks->all, before + part.found.all.count) < 0)
        return error_memory(error);
    ARRAY_EACH(track, &part.found.all)
        if (track->chunks.count)
            tracks->all.items[tracks->all.count++] = EXCHANGE(*track, (SelectedTrack){0});
    return tracks->all.count > before ? SEGMENT_KEEP : 0;
}

static void count_unmatched(const Tracks *tracks, TrackKind kind, Unmatched *unmatched)
{
    unmatched->is_of_spans = kind == TRACKS_OF_SPANS;
    unmatched->is_of_heaps = kind == TRACKS_OF_HEAPS;
    ARRAY_EACH(track, &tracks->all)
        if (kind == TRACKS_OF_SPANS) {
            unmatched->starts += track->spans.starts_without_end;
            unmatched->ends += track->spans.ends_without_start;
        } else
            unmatched->releases += track->heap.changes[HEAP_UNKNOWN_RELEASE];
}

int tracks_open(const SelectionRequest *request, TrackKind kind, PreopenedStore *store, Tracks *tracks, Report *report,
                Error *error)
{
    SCOPED(selection_release) Selection selection = {0};
    int r = selection_make(request, store, false, &selection, error);
    if (r < 0)
        return r;
    ARRAY_EACH(type, &selection.selector.types)
        if (!string_equal(*type, kinds[kind].type->name))
            return error_set(error, -EINVAL, "%s are selected by their labels alone, as in '{%s=\"%.80s\"}'",
                             kinds[kind].plural, kinds[kind].example_label, *type);
    tracks->range = selection.range;
    tracks->reads_recordings = selection.reads_recordings;
    count_unmatched(tracks, kind, &report->quality.unmatched);
    if (!selection.reads_recordings)
        return 0;

    /* A span is kept in the window in which it ends, and what is live follows from all that went before. */
    selection.range = (TimeRange){kind == TRACKS_OF_SPANS ? MAXIMUM(selection.range.start_ns - 1, 0) : 0, INT64_MAX};
    selection.reads_history = preopened_is_one_file(store);
    SCOPED(scan_release)
    TrackScan scan = {kind, tracks, report, {&selection, kinds[kind].sources, .takes_any = true}};
    r = selection_keep_segments(&selection, store, open_segment, &scan, &tracks->segments, &report->quality, error);
    if (r < 0)
        return r;
    if (coverage_finish(&scan.coverage, request->now_ns, &report->quality) < 0)
        return error_memory(error);
    TimeRange covered = scan.coverage.range;
    covered =
        (TimeRange){MAXIMUM(covered.start_ns, tracks->range.start_ns), MINIMUM(covered.end_ns, tracks->range.end_ns)};
    report->range = covered.start_ns <= covered.end_ns ? covered : (TimeRange){0};
    count_unmatched(tracks, kind, &report->quality.unmatched);
    return 0;
}

int tracks_check(const Tracks *tracks, Error *error)
{
    ARRAY_EACH(segment, &tracks->segments) {
        int r = database_check(segment->database, error);
        if (r < 0)
            return r;
    }
    return 0;
}

void tracks_truncate(Tracks *tracks, size_t count)
{
    while (tracks->all.count > count)
        track_release(&tracks->all.items[--tracks->all.count]);
}

void tracks_limit(Tracks *tracks, size_t limit, Report *report)
{
    tracks_truncate(tracks, report_limit(report, tracks->all.count, limit));
}

int tracks_compare_order(const SelectedTrack *a, const SelectedTrack *b)
{
    return COMPARE(a->segment, b->segment) ?: COMPARE(a->chunks.items[0].id, b->chunks.items[0].id);
}

void tracks_explain_nothing(const Tracks *tracks, TrackKind kind, Report *report)
{
    const char *reason = "there were none in this range";
    if (!tracks->reads_recordings)
        reason = "only recordings have them; write '{recording=\"NAME\"}', with a name from profctl list recordings";
    else if (!tracks->sources)
        reason = "no recording matches in this range; profctl list recordings shows them";
    else if (!(tracks->sources & kinds[kind].sources))
        reason = kinds[kind].how_to_get;
    else if (tracks->unselected)
        reason = "none in this range matches the selector; profctl list values LABEL shows what there is";
    report_add_note(report, "no %s: %s", kinds[kind].plural, reason);
}

/* A node says more than the name of its process. */
static bool is_worth_showing(const Tracks *tracks, const char *label)
{
    bool differs = false, has_nodes = false;
    ARRAY_EACH(track, &tracks->all) {
        differs |= !string_equal(track_label(track, label), track_label(tracks->all.items, label));
        has_nodes |= *track_label(track, LABEL_SPAN_NODE) != '\0';
    }
    if (string_equal(label, LABEL_RECORDING) || string_equal(label, LABEL_HOST))
        return differs;
    return !has_nodes || !string_equal(label, "comm");
}

void track_add_columns(Table *table, const Tracks *tracks, const Column *columns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        Column column = columns[i];
        if (!column.heading && !is_worth_showing(tracks, column.name))
            column.heading = "";
        table_add_columns(table, &column, 1);
    }
    table->line_width = TERMINAL_WIDTH;
}

void track_add_labels(Table *table, const SelectedTrack *track, const Column *columns, size_t count)
{
    for (const Column *column = columns; column < columns + count; column++) {
        const char *value = track_label(track, column->name);
        uint64_t number;
        if (*value && column->kind == COLUMN_TEXT)
            table_text(table, value);
        else if (text_parse_number(value, 0, INT64_MAX, &number) == 0)
            table_number(table, true, (int64_t)number);
        else
            table_blanks(table, 1);
    }
}
