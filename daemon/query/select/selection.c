#include "query/select/selection.h"

#include "base/clock.h"
#include "store/layout.h"
#include "store/read/copies.h"

#define DEFAULT_RANGE_NS (5 * NS_PER_MINUTE)

/* As in Prometheus, recording="" asks for the samples without that label. */
bool selects_recordings(const Selector *selector)
{
    ARRAY_EACH(matcher, &selector->matchers)
        if (string_equal(matcher->label, LABEL_RECORDING) && (*matcher->value || matcher->is_negated))
            return true;
    return false;
}

int selection_make(const SelectionRequest *request, const PreopenedStore *store, bool defaults_to_all, Selection *ret,
                   Error *error)
{
    SCOPED(selection_release) Selection selection = {.text = request->selector};
    int r = selector_parse(request->selector, &selection.selector, error);
    if (r < 0)
        return r;
    if (request->since_ns < 0 || request->until_ns < 0 || request->now_ns < 0)
        return error_set(error, -EINVAL, "a time lies before 1970; give a later one");

    bool reads_all = defaults_to_all || preopened_is_one_file(store);
    selection.reads_recordings = reads_all || selects_recordings(&selection.selector);
    selection.reads_history = reads_all || !selection.reads_recordings;
    TimeRange *range = &selection.range;
    *range = (TimeRange){request->since_ns, request->until_ns};
    if (!range->end_ns)
        range->end_ns = selection.reads_recordings ? INT64_MAX : request->now_ns;
    if (!range->start_ns && !selection.reads_recordings)
        range->start_ns = MAXIMUM(range->end_ns - DEFAULT_RANGE_NS, 0);
    if (range->start_ns >= range->end_ns)
        return error_set(error, -EINVAL, "--since (%s UTC) is not before %s (%s UTC); give an earlier one",
                         date_format(range->start_ns, 0).text, request->until_ns ? "--until" : "now",
                         date_format(range->end_ns, 0).text);
    *ret = EXCHANGE(selection, (Selection){0});
    return 0;
}

void selection_release(Selection *selection)
{
    selector_release(&selection->selector);
}

static void selected_release(SelectedSegment *segment)
{
    database_free(segment->database);
    array_release(&segment->windows);
    array_release(&segment->recordings);
}

void selected_segments_release(SelectedSegments *segments)
{
    ARRAY_EACH(segment, segments)
        selected_release(segment);
    array_release(segments);
}

const char *selected_recording_of(const SelectedSegment *segment, const StoredWindow *window)
{
    ARRAY_EACH(recording, &segment->recordings)
        if (recording->id == window->recording)
            return recording->name;
    return "";
}

bool selected_segment_has_tracks(const SelectedSegment *segment)
{
    SourceSet sources = 0;
    ARRAY_EACH(window, &segment->windows)
        sources |= window->sources;
    return sources & sources_with(SOURCE_USES_UPROBES);
}

static int owner_is_selected(const Selection *selection, const char *recording, Error *error)
{
    SCOPED(buffer_release) Buffer labels = {0};
    if (!(*recording ? selection->reads_recordings : selection->reads_history))
        return 0;
    labels_add(&labels, LABEL_RECORDING, recording);
    return selector_matches(&selection->selector, labels_in(&labels), LABEL_RECORDING, error);
}

/* One pass over a store's segments. */
typedef struct Scan {
    const Selection *selection;
    PreopenedStore *store;
    SegmentVisit visit;
    void *context;
    SelectedSegments *kept; /* or NULL */
    Quality *quality;
    SegmentParts counted; /* of the segments that have been read */
} Scan;

static void scan_release(Scan *scan)
{
    segment_parts_release(&scan->counted);
}

static int select_recordings(const Selection *selection, SelectedSegment *segment, Error *error)
{
    reader_recordings(segment->database, &segment->recordings);
    size_t kept = 0;
    ARRAY_EACH(recording, &segment->recordings) {
        int r = owner_is_selected(selection, recording->name, error);
        if (r < 0)
            return r;
        if (r > 0)
            segment->recordings.items[kept++] = *recording;
    }
    segment->recordings.count = kept;
    return 0;
}

/* Losses and gaps belong to windows, so those of other recordings must not be there at all. */
static void select_windows(TimeRange range, bool takes_rollups, bool has_history, SelectedSegment *segment)
{
    segment->windows.count = 0;
    reader_windows(segment->database, range, takes_rollups, &segment->windows);
    size_t kept = 0;
    ARRAY_EACH(window, &segment->windows) {
        bool is_selected = !window->recording && has_history;
        ARRAY_EACH(recording, &segment->recordings)
            is_selected |= recording->id == window->recording;
        if (is_selected)
            segment->windows.items[kept++] = *window;
    }
    segment->windows.count = kept;
}

static void drop_recording(SelectedSegment *segment, int64_t id)
{
    size_t kept = 0;
    ARRAY_EACH(recording, &segment->recordings)
        if (recording->id != id)
            segment->recordings.items[kept++] = *recording;
    segment->recordings.count = kept;
}

/* Returns whether there were any. */
static bool drop_counted_windows(const Scan *scan, const SegmentPart *part, SelectedSegment *segment)
{
    size_t kept = 0;
    bool adds_any = false;
    ARRAY_EACH(window, &segment->windows) {
        bool is_of_part = window->recording == part->recording;
        if (is_of_part && segment_parts_have_counted(&scan->counted, part, window->range))
            continue;
        adds_any |= is_of_part;
        segment->windows.items[kept++] = *window;
    }
    if (!adds_any)
        drop_recording(segment, part->recording);

    bool has_dropped = kept < segment->windows.count;
    segment->windows.count = kept;
    return has_dropped;
}

static int drop_copied_windows(Scan *scan, const char *path, const SegmentParts *parts, SelectedSegment *segment)
{
    const char *original_path = NULL;
    bool has_export = false;
    ARRAY_EACH(part, parts) {
        const SegmentPart *original = segment_parts_find_original(&scan->counted, part);
        if (!original || !drop_counted_windows(scan, part, segment))
            continue;
        original_path = original->path;
        has_export |= original->is_export || part->is_export;
    }
    if (!original_path)
        return 0;
    if (has_export)
        return quality_add_note(scan->quality, "left out the times of %s that %s has too, since one is an export",
                                path_base(path), path_base(original_path));
    return quality_add_note(scan->quality, "%s and %s hold the same data, which counts once", path_base(original_path),
                            path_base(path));
}

/* Fills the segment's recordings and windows, and `parts`. */
static int select_contents(Scan *scan, const char *path, SelectedSegment *segment, SegmentParts *parts, Error *error)
{
    const Selection *selection = scan->selection;
    int r = select_recordings(selection, segment, error);
    if (r < 0)
        return r;
    int has_history = owner_is_selected(selection, "", error);
    if (has_history < 0)
        return has_history;
    if (!has_history && !segment->recordings.count)
        return 0;

    bool takes_rollups = !selection->avoids_rollups;
    select_windows(selection->range, takes_rollups, has_history, segment);
    if (preopened_count(scan->store) == 1 || (!segment->windows.count && !segment->recordings.count))
        return 0;

    segment_parts_read(segment->database, path, has_history, &segment->recordings, parts);
    bool is_copy = false;
    ARRAY_EACH(part, parts)
        is_copy |= segment_parts_find_original(&scan->counted, part) != NULL;
    if (!is_copy)
        return 0;

    /* A copy may go on past its original, and one roll-up may then hold both old and new windows. */
    if (takes_rollups)
        select_windows(selection->range, false, has_history, segment);
    if (drop_copied_windows(scan, path, parts, segment) < 0)
        return error_memory(error);
    return 0;
}

/* By its name alone, which saves opening most of a month. */
static bool is_ruled_out(const Selection *selection, const char *name)
{
    int64_t day_ns = store_day_of(name);
    return (!selection->reads_history && string_after(name, HISTORY_PREFIX)) ||
           (!selection->reads_recordings && string_after(name, RECORDING_PREFIX)) ||
           (day_ns >= 0 &&
            (day_ns >= selection->range.end_ns || day_ns + HISTORY_REACH_NS <= selection->range.start_ns));
}

int selection_each_segment(const Selection *selection, PreopenedStore *store, SegmentVisit visit, void *context,
                           Quality *quality, Error *error)
{
    return selection_keep_segments(selection, store, visit, context, NULL, quality, error);
}

/* Returns a failure that ends the request. That of the segment alone is left in `ret_failure`. */
static int visit_segment(Scan *scan, const char *path, SelectedSegment *segment, int *ret_failure, Error *error)
{
    SCOPED(segment_parts_release) SegmentParts parts = {0};
    int r = select_contents(scan, path, segment, &parts, error);
    if (r == 0 && (segment->windows.count || segment->recordings.count))
        r = scan->visit(scan->context, segment, error);
    if (r < 0)
        return r;

    /* A damaged segment has counted nothing, so a copy of it answers in its place. */
    *ret_failure = database_check(segment->database, error);
    if (*ret_failure == 0 && segment_parts_keep(&scan->counted, &parts, &segment->windows) < 0)
        return error_memory(error);
    if (scan->kept && r == SEGMENT_KEEP)
        scan->kept->items[scan->kept->count++] = EXCHANGE(*segment, (SelectedSegment){0});
    return 0;
}

static int scan_segment(Scan *scan, size_t index, Error *error)
{
    PreopenedStore *store = scan->store;
    const char *path = preopened_path(store, index);
    if (!preopened_is_one_file(store) && is_ruled_out(scan->selection, path_base(path)))
        return 0;
    if (scan->kept && ARRAY_RESERVE(scan->kept, scan->kept->count + 1) < 0)
        return error_memory(error);

    SCOPED(selected_release) SelectedSegment segment = {0};
    int failure = preopened_connect(store, index, &segment.database, error);
    if (segment.database) {
        int r = visit_segment(scan, path, &segment, &failure, error);
        if (r < 0)
            return r;
    }
    if (failure < 0 && (preopened_is_one_file(store) || failure == -ENOMEM))
        return failure;

    int r = 0;
    if (failure < 0)
        r = quality_add_note(scan->quality, "left out %s", error->message);
    else if (preopened_lacks_log(store, index))
        r = quality_add_note(scan->quality,
                             "%s was copied while open, without its -wal file, and may lack its latest data",
                             path_base(path));
    if (r < 0)
        return error_memory(error);
    return 0;
}

static int scan_segments(Scan *scan, bool has_own_names, Error *error)
{
    for (size_t i = 0; i < preopened_count(scan->store); i++) {
        const char *name = path_base(preopened_path(scan->store, i));
        bool has_own_name = store_day_of(name) >= 0 || string_after(name, RECORDING_PREFIX);
        if (has_own_name != has_own_names)
            continue;
        int r = scan_segment(scan, i, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int selection_keep_segments(const Selection *selection, PreopenedStore *store, SegmentVisit visit, void *context,
                            SelectedSegments *kept, Quality *quality, Error *error)
{
    SCOPED(scan_release) Scan scan = {selection, store, visit, context, kept, quality, .counted = {0}};

    /* profd's own segments come first, since a copy may have caught a window that was still growing. */
    int r = scan_segments(&scan, true, error);
    if (r < 0)
        return r;
    return scan_segments(&scan, false, error);
}
