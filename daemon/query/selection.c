#include "query/selection.h"

#include "base/clock.h"
#include "store/layout.h"

#define DEFAULT_RANGE_NS (5 * NS_PER_MINUTE)

/* As in Prometheus, recording="" asks for the samples without that label. */
bool selects_recordings(const Selector *selector)
{
    ARRAY_EACH(matcher, &selector->matchers)
        if (string_equal(matcher->label, LABEL_RECORDING) && (*matcher->value || matcher->is_negated))
            return true;
    return false;
}

int selection_make(const SelectionRequest *request, const SealedStore *store, bool is_survey, Selection *ret,
                   Error *error)
{
    SCOPED(selection_release) Selection selection = {0};
    int r = selector_parse(request->selector, &selection.selector, error);
    if (r < 0)
        return r;
    if (request->since_ns < 0 || request->until_ns < 0 || request->now_ns < 0)
        return error_set(error, -EINVAL, "a time lies before 1970; give a later one");

    bool reads_all = is_survey || sealed_is_one_file(store);
    selection.reads_recordings = reads_all || selects_recordings(&selection.selector);
    selection.reads_history = reads_all || !selection.reads_recordings;
    TimeRange *range = &selection.range;
    range->end_ns = request->until_ns ?: selection.reads_recordings ? INT64_MAX : request->now_ns;
    range->start_ns = request->since_ns
                          ?: selection.reads_recordings ? 0
                                                        : MAXIMUM(range->end_ns - DEFAULT_RANGE_NS, 0);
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

void selected_track_chunks(const SelectedSegment *segment, TrackChunks *chunks)
{
    SourceSet sources = 0;
    ARRAY_EACH(window, &segment->windows)
        sources |= window->sources;
    if (sources & SOURCES_OF_UPROBES)
        ARRAY_EACH(window, &segment->windows)
            track_chunks_list(segment->database, window->id, window->range.start_ns, chunks);
}

static int owner_is_selected(const Selection *selection, const char *recording, Error *error)
{
    SCOPED(buffer_release) Buffer labels = {0};
    if (!(*recording ? selection->reads_recordings : selection->reads_history))
        return 0;
    labels_add(&labels, LABEL_RECORDING, recording);
    return selector_matches(&selection->selector, labels_in(&labels), LABEL_RECORDING, error);
}

/* Losses and gaps belong to windows, so those of other recordings must not be there at all. */
static int select_windows(const Selection *selection, SelectedSegment *segment, Error *error)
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
    int has_history = owner_is_selected(selection, "", error);
    if (has_history < 0 || (!has_history && !kept))
        return has_history;

    reader_windows(segment->database, selection->range, !selection->avoids_rollups, &segment->windows);
    kept = 0;
    ARRAY_EACH(window, &segment->windows) {
        bool is_selected = !window->recording && has_history;
        ARRAY_EACH(recording, &segment->recordings)
            is_selected |= recording->id == window->recording;
        if (is_selected)
            segment->windows.items[kept++] = *window;
    }
    segment->windows.count = kept;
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

int selection_each_segment(const Selection *selection, SealedStore *store, SegmentVisit visit, void *context,
                           Quality *quality, Error *error)
{
    return selection_keep_segments(selection, store, visit, context, NULL, quality, error);
}

int selection_keep_segments(const Selection *selection, SealedStore *store, SegmentVisit visit, void *context,
                            SelectedSegments *kept, Quality *quality, Error *error)
{
    for (size_t i = 0; i < sealed_count(store); i++) {
        const char *name = path_base(sealed_path(store, i));
        if (!sealed_is_one_file(store) && is_ruled_out(selection, name))
            continue;

        SCOPED(selected_release) SelectedSegment segment = {0};
        if (kept && ARRAY_RESERVE(kept, kept->count + 1) < 0)
            return error_memory(error);
        int r = sealed_connect(store, i, &segment.database, error);
        if (segment.database) {
            r = select_windows(selection, &segment, error);
            if (r == 0 && (segment.windows.count || segment.recordings.count))
                r = visit(context, &segment, error);
            if (r < 0)
                return r;
            bool keeps = kept && r == SEGMENT_KEEP;
            r = database_check(segment.database, error);
            if (keeps)
                kept->items[kept->count++] = EXCHANGE(segment, (SelectedSegment){0});
        }
        if (r == 0 && sealed_lacks_log(store, i) &&
            quality_add_note(quality, "%s was copied while open, without its -wal file, and may lack its latest data",
                             name) < 0)
            return error_memory(error);
        if (r < 0 && (sealed_is_one_file(store) || r == -ENOMEM))
            return r;
        if (r < 0 && quality_add_note(quality, "left out %s", error->message) < 0)
            return error_memory(error);
    }
    return 0;
}
