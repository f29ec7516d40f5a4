#include "query/timeline.h"

#include "base/clock.h"
#include "query/counters.h"
#include "query/select/coverage.h"
#include "query/select/series_iterator.h"
#include "query/tracks/tracks.h"
#include "store/read/copier.h"
#include "store/read/stack_tree.h"

typedef struct TimelineScan {
    Timeline *timeline;
    TimeRange range;
    Coverage coverage;
} TimelineScan;

static void scan_release(TimelineScan *scan)
{
    coverage_release(&scan->coverage);
}

/* A SeriesSelect, whose key is a label set in the timeline's profile. */
static int select_series(void *context, StoredSeries *series, uint32_t *ret_key, Error *error)
{
    TimelineScan *scan = context;
    Labels labels = labels_in(&series->labels);
    int r = selector_matches(&scan->coverage.selection->selector, labels, NULL, error);
    if (r <= 0)
        return r;
    if (interner_add(&scan->timeline->profile->label_sets, labels.bytes, labels.size, ret_key) < 0)
        return error_memory(error);
    return 1;
}

static int add_event(TimelineScan *scan, ThreadEvent event, Error *error)
{
    ThreadEvents *events = &scan->timeline->events;
    if (event.start_ns >= scan->range.end_ns || event.start_ns + event.duration_ns < scan->range.start_ns)
        return 0;
    if (events->count + scan->timeline->spans.count == TIMELINE_MAX_EVENTS)
        return error_set(error, -EINVAL,
                         "a timeline holds %d events, which here is up to about %s; narrow --since and --until, or "
                         "select some threads",
                         TIMELINE_MAX_EVENTS, date_format_rfc3339(event.start_ns).text);
    return ARRAY_PUSH(events, event) < 0 ? error_memory(error) : 0;
}

/* The events keep the segment's ids for their stacks. */
static int add_events(TimelineScan *scan, const SelectedSegment *segment, Error *error)
{
    uint32_t stack_count = stack_tree_count(segment->database);
    SCOPED(series_iterator_release) SeriesIterator iterator = series_iterator(segment->database, select_series, scan);
    ARRAY_EACH(window, &segment->windows) {
        int r;
        series_iterator_start(&iterator, window, RECORDS_OF_THREADS);
        while ((r = series_iterator_next(&iterator, error)) > 0) {
            ThreadEvent event = iterator.events.event;
            if (event.stack >= stack_count) {
                database_damaged(segment->database);
                return 0;
            }
            event.series = iterator.key;
            r = add_event(scan, event, error);
            if (r < 0)
                return r;
        }
        if (r < 0)
            return r;
    }
    return 0;
}

static void copy_stacks(Timeline *timeline, size_t first, Database *database)
{
    SCOPED(array_release) TallyItems items = {0};
    if (!reader_has_memory(database, ARRAY_EXTEND(&items, timeline->events.count - first)))
        return;
    for (size_t i = 0; i < items.count; i++)
        items.items[i].stack = timeline->events.items[first + i].stack;
    copier_copy(database, &items, DETAIL_FUNCTIONS, timeline->profile);
    for (size_t i = 0; i < items.count; i++)
        timeline->events.items[first + i].stack = items.items[i].stack;
}

static int gather_segment(void *context, const SelectedSegment *segment, Error *error)
{
    TimelineScan *scan = context;
    Timeline *timeline = scan->timeline;
    Database *database = segment->database;
    size_t first = timeline->events.count;
    int r = add_events(scan, segment, error);
    if (r < 0)
        return r;
    copy_stacks(timeline, first, database);
    if (coverage_add(&scan->coverage, segment, &timeline->profile->quality) < 0)
        return error_memory(error);
    if (database->failure)
        timeline->events.count = first;
    return 0;
}

/* Of a thread's states that start together, all but the last take no time. */
static int by_start(const void *left, const void *right)
{
    const ThreadEvent *a = left, *b = right;
    return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->duration_ns, b->duration_ns);
}

static int by_start_and_length(const void *left, const void *right)
{
    const Span *a = left, *b = right;
    return COMPARE(span_start_ns(a), span_start_ns(b)) ?: COMPARE(b->duration_ns, a->duration_ns) ?: COMPARE(a->state, b->state);
}

static int add_spans(Timeline *timeline, const SelectedTrack *track, TimeRange range, Error *error)
{
    uint32_t labels;
    if (interner_add(&timeline->profile->label_sets, buffer_text(&track->labels), track->labels.size, &labels) < 0)
        return error_memory(error);
    SPANS_EACH(span, track) {
        if (span_start_ns(&span) >= range.end_ns || span.end_ns < range.start_ns)
            continue;
        if (timeline->spans.count == TIMELINE_MAX_EVENTS)
            return error_set(error, -EINVAL,
                             "a timeline holds %d events, and there are more spans than that; narrow --since and "
                             "--until, or select some by name or node",
                             TIMELINE_MAX_EVENTS);
        if (ARRAY_PUSH(&timeline->spans, (TimelineSpan){span, labels}) < 0)
            return error_memory(error);
    }
    return 0;
}

/* It gives the timeline their losses too. */
static int gather_spans(const SelectionRequest *request, PreopenedStore *store, Timeline *timeline, Error *error)
{
    SCOPED(tracks_release) Tracks tracks = {0};
    SCOPED(report_release) Report report = {0};
    int r = tracks_open(request, TRACKS_OF_SPANS, store, &tracks, &report, error);
    if (r < 0)
        return r;
    ARRAY_EACH(track, &tracks.all) {
        r = add_spans(timeline, track, tracks.range, error);
        if (r < 0)
            return r;
    }
    if (!timeline->spans.count)
        return 0;

    ARRAY_SORT(&timeline->spans, by_start_and_length);
    timeline->profile->quality.unmatched = report.quality.unmatched;
    timeline->profile->quality.lost = EXCHANGE(report.quality.lost, timeline->profile->quality.lost);
    return tracks_check(&tracks, error);
}

static const char *hint_for(const TimelineScan *scan)
{
    const Coverage *coverage = &scan->coverage;
    if (!coverage->seen)
        return "no recording matches in this range; profctl list recordings shows them";
    if (!coverage->window_count && coverage->seen & sources_with(SOURCE_USES_UPROBES))
        return scan->timeline->spans.count || scan->timeline->counters.points.count ? NULL
                                                                                    : "no span matches in this range";
    if (!coverage->window_count)
        return "this recording is from a version of profd that kept no single events; record it again";
    if (!(coverage->seen & sources_with(SOURCE_IS_BATCHED)))
        return "for thread states and wakeups, record with --sources cpu,wakeups,offcpu";
    return scan->timeline->events.count || scan->timeline->spans.count ? NULL
                                                                       : "no thread matches the selector in this range";
}

int timeline_run(const SelectionRequest *request, PreopenedStore *store, Timeline *timeline, Error *error)
{
    SCOPED(selection_release) Selection selection = {0};
    int r = selection_make(request, store, false, &selection, error);
    if (r < 0)
        return r;
    if (!selection.reads_recordings || selection.selector.types.count)
        return error_set(error, -EINVAL,
                         "a timeline shows all types of a recording; write '{recording=\"NAME\"}', with a name from "
                         "profctl list recordings");
    timeline->profile = profile_new();
    if (!timeline->profile)
        return error_memory(error);
    r = gather_spans(request, store, timeline, error);
    if (r < 0)
        return r;
    if (timeline->spans.count)
        selector_drop_labels(&selection.selector, track_has_own_label);

    /* An event is kept in the window in which it ends. */
    SCOPED(scan_release)
    TimelineScan scan = {timeline, selection.range, .coverage = {&selection, SOURCE_BIT(SOURCE_EVENTS)}};
    selection.range.end_ns = INT64_MAX;
    selection.reads_history = preopened_is_one_file(store);
    Profile *profile = timeline->profile;
    r = selection_each_segment(&selection, store, gather_segment, &scan, &profile->quality, error);
    if (r < 0)
        return r;
    r = counters_read_beside(request, NULL, store, true, &timeline->counters, error);
    if (r < 0)
        return r;

    ARRAY_SORT(&timeline->events, by_start);
    profile->range = scan.coverage.range;
    const char *hint = hint_for(&scan);
    if (coverage_finish(&scan.coverage, request->now_ns, &profile->quality) < 0 ||
        (hint && quality_add_note(&profile->quality, "%s", hint) < 0))
        return error_memory(error);
    return 0;
}
