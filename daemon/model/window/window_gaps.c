/*
 * The part of a WindowQueue that knows when a source was not collecting.
 *
 * Rates are sums divided by the time that was collected, so a window must hold nothing from the time of a pause. CPU
 * samples are missing from it anyway. The scheduler's sources count in batches, and only their sampled occasions come
 * at once, so two things keep them true:
 *
 * - What has come since the last complete batch is provisional. A snapshot leaves it out, and has a pause in its place.
 * - A batch cannot be cut at a time within it. An outage therefore voids every window that it touches.
 */
#include "model/window/window_gaps.h"

static void follow_paused(WindowQueue *queue, uint64_t time_ns, SourceSet paused)
{
    size_t kept = 0;
    ARRAY_EACH(pause, &queue->source_pauses) {
        if (pause->range.end_ns == INT64_MAX && !sources_have(paused, pause->source))
            pause->range.end_ns = (int64_t)time_ns;
        if (pause->range.end_ns == INT64_MAX)
            paused &= ~SOURCE_BIT(pause->source);
        if (!queue->windows.count || pause->range.end_ns > (int64_t)queue->windows.items[0].begin_ns)
            queue->source_pauses.items[kept++] = *pause;
    }
    queue->source_pauses.count = kept;
    SOURCES_EACH(source, paused)
        (void)ARRAY_PUSH(&queue->source_pauses, (SourcePause){source, {(int64_t)time_ns, INT64_MAX}});
}

void window_gaps_follow(WindowQueue *queue, uint64_t time_ns, const Progress *progress)
{
    if (progress->complete_ns != queue->progress.complete_ns)
        ARRAY_EACH(queued, &queue->windows)
            if (queued->begin_ns < progress->complete_ns)
                window_confirm(queued->window);
    follow_paused(queue, time_ns, progress->paused);
}

WindowOmissions window_gaps_omissions(const WindowQueue *queue, const QueuedWindow *queued)
{
    WindowOmissions omissions = {.whole = queued->voided};
    if (queue->progress.complete_ns < queued->end_ns)
        omissions.provisional = queue->progress.sources & sources_with(SOURCE_IS_BATCHED);
    return omissions;
}

/* Adds the part of a pause that lies in the snapshot. */
static int add_pause(Window *snapshot, SourceId source, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t begin_ns = snapshot->serial, length_ns = (uint64_t)(snapshot->end_ns - snapshot->start_ns);
    start_ns = MAXIMUM(start_ns, begin_ns) - begin_ns;
    end_ns = MINIMUM(MAXIMUM(end_ns, begin_ns) - begin_ns, length_ns);
    SourcePause pause = {source, {snapshot->start_ns + (int64_t)start_ns, snapshot->start_ns + (int64_t)end_ns}};
    return start_ns < end_ns ? ARRAY_PUSH(&snapshot->source_pauses, pause) : 0;
}

/* A source's pauses must not overlap, so each of the scheduler's ends where the incomplete time begins. */
static int add_source_pauses(const WindowQueue *queue, const QueuedWindow *queued, SourceId source, Window *snapshot)
{
    uint64_t complete_ns = UINT64_MAX;
    if (sources_have(queued->voided, source))
        complete_ns = 0;
    else if (source_has_trait(source, SOURCE_IS_BATCHED))
        complete_ns = queue->progress.complete_ns;

    ARRAY_EACH(pause, &queue->source_pauses) {
        uint64_t end_ns = MINIMUM((uint64_t)pause->range.end_ns, complete_ns);
        if (pause->source == source && add_pause(snapshot, source, (uint64_t)pause->range.start_ns, end_ns) < 0)
            return -ENOMEM;
    }
    return add_pause(snapshot, source, complete_ns, UINT64_MAX);
}

int window_gaps_add_to(const WindowQueue *queue, const QueuedWindow *queued, Window *snapshot)
{
    SOURCES_EACH(source, snapshot->sources)
        if (add_source_pauses(queue, queued, source, snapshot) < 0)
            return -ENOMEM;

    const Pauses *pauses = &queue->pauses;
    uint64_t end_ns = queued->begin_ns + (uint64_t)(snapshot->end_ns - snapshot->start_ns);
    for (size_t i = pauses_find(pauses, queued->begin_ns); i < pauses->count; i++) {
        if (pauses->items[i].start_ns >= end_ns)
            break;
        snapshot->flags |= WINDOW_PAUSED;
        if (add_pause(snapshot, PAUSE_OF_ALL_SOURCES, pauses->items[i].start_ns, pauses->items[i].end_ns) < 0)
            return -ENOMEM;
    }
    return 0;
}
