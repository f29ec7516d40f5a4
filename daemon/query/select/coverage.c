#include "query/select/coverage.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/saturate.h"

/* Less than this between two windows is the time that a restart or a request takes, and no gap. */
#define GAP_LEAST_NS (100 * NS_PER_MS)

void coverage_release(Coverage *coverage)
{
    array_release(&coverage->history);
    array_release(&coverage->window_collected_ns);
}

static int add_gap(Quality *quality, int64_t start_ns, int64_t end_ns)
{
    return end_ns - start_ns >= GAP_LEAST_NS ? ARRAY_PUSH(&quality->gaps, (TimeRange){start_ns, end_ns}) : 0;
}

static int add_stretch(Coverage *coverage, const StoredWindow *window, int64_t start_ns, int64_t end_ns)
{
    if (start_ns >= end_ns)
        return 0;
    saturate_add(&coverage->collected_ns, end_ns - start_ns);
    return window->recording ? 0 : ARRAY_PUSH(&coverage->history, (TimeRange){start_ns, end_ns});
}

/* The pauses are in the order of their starts. A recording has no gaps but those: it lasted as long as it did. */
static int add_window(Coverage *coverage, const StoredWindow *window, const SourcePause *source_pauses,
                      size_t pause_count, Quality *quality)
{
    TimeRange range = window->range, asked = coverage->selection->range;
    coverage->seen |= window->sources;
    coverage->flags |= window->flags;
    SourceSet lacking = coverage->takes_any ? 0 : coverage->needed & ~window->sources;
    coverage->lacking |= lacking;
    if (coverage->needed && !(coverage->needed & window->sources))
        return 0;
    if (window->flags & WINDOW_CONTINUED)
        return 0;
    coverage->is_untimed |= window->flags & WINDOW_UNTIMED;
    if (!coverage->window_count++)
        coverage->range = range;
    coverage->range.start_ns = MINIMUM(coverage->range.start_ns, range.start_ns);
    coverage->range.end_ns = MAXIMUM(coverage->range.end_ns, range.end_ns);
    coverage->period_ns = window->period_ns;
    saturate_add(&coverage->spanned_ns, range.end_ns - range.start_ns);
    coverage->is_widened |= window->is_thinned && (range.start_ns < asked.start_ns || range.end_ns > asked.end_ns);
    quality->skipped += sources_have(coverage->needed, SOURCE_CPU) ? window->skipped : 0;
    if (lacking)
        return window->recording ? add_gap(quality, range.start_ns, range.end_ns) : 0;

    int r = 0;
    int64_t reached_ns = range.start_ns;
    for (size_t i = 0; i < pause_count; i++) {
        TimeRange pause = source_pauses[i].range;
        r |= add_stretch(coverage, window, reached_ns, pause.start_ns);
        if (window->recording)
            r |= add_gap(quality, MAXIMUM(pause.start_ns, reached_ns), pause.end_ns);
        coverage->has_source_pauses |= pause.end_ns - pause.start_ns >= GAP_LEAST_NS && !window->recording;
        reached_ns = MAXIMUM(reached_ns, pause.end_ns);
    }
    return r | add_stretch(coverage, window, reached_ns, range.end_ns);
}

int coverage_add(Coverage *coverage, const SelectedSegment *segment, Quality *quality)
{
    SCOPED(quality_release) Quality found = {0};
    SCOPED(array_release) SourcePauses source_pauses = {0};
    SCOPED(array_release) IdArray pause_ends = {0};
    ARRAY_EACH(window, &segment->windows) {
        reader_losses(segment->database, window, coverage->needed ?: sources_with(SOURCE_LOSES_POINTS), &found);
        reader_source_pauses(segment->database, window, coverage->needed, &source_pauses);
        reader_has_memory(segment->database, ARRAY_PUSH(&pause_ends, (uint32_t)source_pauses.count));
    }
    if (segment->database->failure)
        return 0;

    int r = 0;
    ARRAY_EACH(lost, &found.lost)
        r |= quality_add_lost(quality, lost->reason, lost->samples);
    coverage->window_collected_ns.count = 0;
    for (uint32_t i = 0, first = 0; i < segment->windows.count; first = pause_ends.items[i++]) {
        int64_t before_ns = coverage->collected_ns;
        r |= add_window(coverage, &segment->windows.items[i], source_pauses.count ? &source_pauses.items[first] : NULL,
                        pause_ends.items[i] - first, quality);
        r |= ARRAY_PUSH(&coverage->window_collected_ns, coverage->collected_ns - before_ns);
    }
    ARRAY_EACH(recording, &segment->recordings)
        if (!recording->is_finished)
            r |= quality_add_note(quality, "the recording %s is still running, or was cut short", recording->name);
    return r;
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const TimeRange *)left)->start_ns, ((const TimeRange *)right)->start_ns);
}

static int add_notes(const Coverage *coverage, Quality *quality)
{
    int r = 0;
    SOURCES_EACH(source, coverage->lacking & sources_with(SOURCE_IS_CHOICE))
        r |= quality_add_note(quality, "the source %s was off %s this time; --sources turns it on", source_name(source),
                              sources_have(coverage->seen, source) ? "for some of" : "in");
    if (coverage->has_source_pauses && !(coverage->needed & sources_with(SOURCE_IS_BATCHED)))
        r |= quality_add_note(quality, "no sample got through in the gaps, because profd was held up, so the busiest "
                                       "times may be the ones missing");
    else if (coverage->has_source_pauses)
        r |= quality_add_note(
            quality, "wakeups and waits were not watched in the gaps, as when profd is held up or over its CPU "
                     "budget, so the busiest times may be the ones missing; a recording has no budget");
    if (sources_have(coverage->needed, SOURCE_CPU) && coverage->flags & WINDOW_QUIET)
        r |= quality_add_note(quality,
                              "with quiet, kernel threads and other tasks of the root cgroup have no CPU samples");
    if (coverage->needed & sources_with(SOURCE_INTERRUPTS) && coverage->flags & WINDOW_SOME_CPUS)
        r |= quality_add_note(quality, "some CPUs were not sampled, because they are isolated or were not chosen, so "
                                       "what ran there is missing; --cpus all samples them too");
    if (coverage->flags & WINDOW_PAUSED)
        r |= quality_add_note(quality, "the recording was paused for some of this time, which is left out");
    if (coverage->is_widened)
        r |= quality_add_note(quality,
                              "only hourly sums are left of this time, so the answer covers more than was asked "
                              "for; a larger max-size keeps the detail longer");
    if (quality->skipped)
        r |= quality_add_note(quality,
                              "profd was over its CPU budget in this range, and skipped %" PRIu64
                              " samples at random; the others count for them",
                              quality->skipped);
    return r;
}

/* Windows count whole, so the range is that of the windows read. */
int coverage_finish(Coverage *coverage, int64_t now_ns, Quality *quality)
{
    const Selection *selection = coverage->selection;
    TimeRange asked = {selection->range.start_ns, MINIMUM(selection->range.end_ns, now_ns)};
    asked.end_ns = MAXIMUM(asked.start_ns, asked.end_ns);
    if (!coverage->window_count && !selection->reads_recordings)
        coverage->range = asked;

    ARRAY_SORT(&coverage->history, by_start);
    int64_t reached_ns =
        selection->reads_recordings && coverage->history.count ? coverage->history.items[0].start_ns : asked.start_ns;
    int r = 0;
    ARRAY_EACH(range, &coverage->history) {
        r |= add_gap(quality, reached_ns, range->start_ns);
        reached_ns = MAXIMUM(reached_ns, range->end_ns);
    }
    if (!selection->reads_recordings)
        r |= add_gap(quality, reached_ns, asked.end_ns);
    return r | add_notes(coverage, quality);
}
