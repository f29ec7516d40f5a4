#include "query/timeline.h"

#include "base/clock.h"
#include "query/counters.h"
#include "query/select/coverage.h"
#include "query/tracks/tracks.h"
#include "store/format/event_chunk.h"
#include "store/read/copier.h"
#include "store/read/stack_tree.h"

#define NOT_SELECTED UINT32_MAX

typedef struct TimelineScan {
    Timeline *timeline;
    TimeRange range;
    Coverage coverage;
    IdArray labels_of; /* for each series of the segment: its label set + 1, NOT_SELECTED, or 0 until it is met */
    StoredSeries series;
} TimelineScan;

static void gathering_release(TimelineScan *gathering)
{
    coverage_release(&gathering->coverage);
    array_release(&gathering->labels_of);
    buffer_release(&gathering->series.labels);
}

static int meet_series(TimelineScan *gathering, Database *database, uint32_t id, Error *error)
{
    reader_series(database, id, &gathering->series);
    Labels labels = labels_in(&gathering->series.labels);
    uint32_t index;
    gathering->labels_of.items[id] = NOT_SELECTED;
    int r = database->failure ? 0 : selector_matches(&gathering->coverage.selection->selector, labels, NULL, error);
    if (r <= 0)
        return r;
    if (interner_add(&gathering->timeline->profile->label_sets, labels.bytes, labels.size, &index) < 0)
        return error_memory(error);
    gathering->labels_of.items[id] = index + 1;
    return 0;
}

static int add_event(TimelineScan *gathering, Database *database, ThreadEvent event, uint32_t stack_count, Error *error)
{
    ThreadEvents *events = &gathering->timeline->events;
    if (event.series >= gathering->labels_of.count || event.stack >= stack_count)
        database_damaged(database);
    if (database->failure || event.start_ns >= gathering->range.end_ns ||
        event.start_ns + event.duration_ns < gathering->range.start_ns)
        return 0;
    int r = gathering->labels_of.items[event.series] ? 0 : meet_series(gathering, database, event.series, error);
    if (r < 0 || gathering->labels_of.items[event.series] == NOT_SELECTED)
        return r;
    if (events->count + gathering->timeline->spans.count == TIMELINE_MAX_EVENTS)
        return error_set(error, -EINVAL,
                         "a timeline holds %d events, which here is up to about %s; narrow --since and --until, or "
                         "select some threads",
                         TIMELINE_MAX_EVENTS, date_format_rfc3339(event.start_ns).text);
    event.series = gathering->labels_of.items[event.series] - 1;
    return ARRAY_PUSH(events, event) < 0 ? error_memory(error) : 0;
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
    TimelineScan *gathering = context;
    Timeline *timeline = gathering->timeline;
    Database *database = segment->database;
    size_t first = timeline->events.count;
    uint32_t stack_count = stack_tree_count(database);
    gathering->labels_of.count = 0;
    int r = ARRAY_EXTEND(&gathering->labels_of, reader_series_count(database)) < 0 ? error_memory(error) : 0;
    ARRAY_EACH(window, &segment->windows)
        for (EventReader reader = event_reader(database, window->id, window->range.start_ns);
             r == 0 && event_reader_next(&reader);)
            r = add_event(gathering, database, reader.event, stack_count, error);
    if (r < 0)
        return r;
    copy_stacks(timeline, first, database);
    if (coverage_add(&gathering->coverage, segment, &timeline->profile->quality) < 0)
        return error_memory(error);
    timeline->events.count = database->failure ? first : timeline->events.count;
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
    ARRAY_EACH(track, &tracks.all)
        r = r ?: add_spans(timeline, track, tracks.range, error);
    ARRAY_SORT(&timeline->spans, by_start_and_length);
    if (!timeline->spans.count)
        return r;
    timeline->profile->quality.unmatched = report.quality.unmatched;
    timeline->profile->quality.lost = EXCHANGE(report.quality.lost, timeline->profile->quality.lost);
    return r ?: tracks_check(&tracks, error);
}

static const char *hint_for(const TimelineScan *gathering)
{
    const Coverage *coverage = &gathering->coverage;
    if (!coverage->seen)
        return "no recording matches in this range; profctl list recordings shows them";
    if (!coverage->window_count && coverage->seen & sources_with(SOURCE_USES_UPROBES))
        return gathering->timeline->spans.count || gathering->timeline->counters.points.count
                   ? NULL
                   : "no span matches in this range";
    if (!coverage->window_count)
        return "this recording is from a version of profd that kept no single events; record it again";
    if (!(coverage->seen & sources_with(SOURCE_IS_BATCHED)))
        return "for thread states and wakeups, record with --sources cpu,wakeups,offcpu";
    return gathering->timeline->events.count || gathering->timeline->spans.count
               ? NULL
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
    if (!(timeline->profile = profile_new()))
        return error_memory(error);
    if ((r = gather_spans(request, store, timeline, error)) < 0)
        return r;
    if (timeline->spans.count)
        selector_drop_labels(&selection.selector, track_has_own_label);

    /* An event is kept in the window in which it ends. */
    SCOPED(gathering_release)
    TimelineScan gathering = {timeline, selection.range, .coverage = {&selection, SOURCE_BIT(SOURCE_EVENTS)}};
    selection.range.end_ns = INT64_MAX;
    selection.reads_history = preopened_is_one_file(store);
    Profile *profile = timeline->profile;
    if ((r = selection_each_segment(&selection, store, gather_segment, &gathering, &profile->quality, error)) < 0 ||
        (r = counters_read_beside(request, NULL, store, true, &timeline->counters, error)) < 0)
        return r;
    ARRAY_SORT(&timeline->events, by_start);
    profile->range = gathering.coverage.range;
    const char *hint = hint_for(&gathering);
    if (coverage_finish(&gathering.coverage, request->now_ns, &profile->quality) < 0 ||
        (hint && quality_add_note(&profile->quality, "%s", hint) < 0))
        return error_memory(error);
    return 0;
}
