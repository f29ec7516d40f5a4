/*
 * The part of a WindowQueue that knows when a source was not collecting.
 *
 * Rates are sums divided by the time that was collected, so a window must hold nothing from the time of a rest. CPU
 * samples are missing from it anyway. The scheduler's sources count in batches, and only their sampled occasions come
 * at once, so two things keep them true:
 *
 * - What has come since the last complete batch is provisional. A snapshot leaves it out, and has a rest in its place.
 * - A batch cannot be cut at a time within it. An outage therefore voids every window that it touches.
 */
#include "model/window_rests.h"

static void follow_resting(WindowQueue *queue, uint64_t time_ns, SourceSet resting)
{
    size_t kept = 0;
    ARRAY_EACH(rest, &queue->rests) {
        if (rest->range.end_ns == INT64_MAX && !(resting & SOURCE_BIT(rest->source)))
            rest->range.end_ns = (int64_t)time_ns;
        if (rest->range.end_ns == INT64_MAX)
            resting &= ~SOURCE_BIT(rest->source);
        if (!queue->windows.count || rest->range.end_ns > (int64_t)queue->windows.items[0].begin_ns)
            queue->rests.items[kept++] = *rest;
    }
    queue->rests.count = kept;
    SOURCES_EACH(source, resting)
        (void)ARRAY_PUSH(&queue->rests, (Rest){source, {(int64_t)time_ns, INT64_MAX}});
}

void window_rests_follow(WindowQueue *queue, uint64_t time_ns, const Progress *progress)
{
    if (progress->complete_ns != queue->progress.complete_ns)
        ARRAY_EACH(queued, &queue->windows)
            if (queued->begin_ns < progress->complete_ns)
                window_confirm(queued->window);
    follow_resting(queue, time_ns, progress->resting);
}

int window_queue_add_outage(WindowQueue *queue, SourceId source, uint64_t since_ns, uint64_t until_ns)
{
    if (!window_queue_at(queue, until_ns))
        return -ENOMEM;
    if (!(SOURCE_BIT(source) & SOURCES_OF_SCHEDULER))
        return ARRAY_PUSH(&queue->rests, (Rest){source, {(int64_t)since_ns, (int64_t)until_ns}});

    /* What follows the outage is sound, and gets a window of its own. */
    window_queue_cut(queue);
    ARRAY_EACH(queued, &queue->windows)
        if (queued->begin_ns <= until_ns && queued->end_ns > since_ns)
            queued->voided |= SOURCE_BIT(source);
    return 0;
}

WindowOmissions window_rests_omissions(const WindowQueue *queue, const QueuedWindow *queued)
{
    WindowOmissions omissions = {.whole = queued->voided};
    if (queue->progress.complete_ns < queued->end_ns)
        omissions.provisional = queue->progress.sources & SOURCES_OF_SCHEDULER;
    return omissions;
}

/* Adds the part of a rest that lies in the snapshot. */
static int add_rest(Window *snapshot, SourceId source, uint64_t start_ns, uint64_t end_ns)
{
    uint64_t begin_ns = snapshot->serial, length_ns = (uint64_t)(snapshot->end_ns - snapshot->start_ns);
    start_ns = MAXIMUM(start_ns, begin_ns) - begin_ns;
    end_ns = MINIMUM(MAXIMUM(end_ns, begin_ns) - begin_ns, length_ns);
    Rest rest = {source, {snapshot->start_ns + (int64_t)start_ns, snapshot->start_ns + (int64_t)end_ns}};
    return start_ns < end_ns ? ARRAY_PUSH(&snapshot->rests, rest) : 0;
}

/* A source's rests must not overlap, so each of the scheduler's ends where the incomplete time begins. */
static int add_source_rests(const WindowQueue *queue, const QueuedWindow *queued, SourceId source, Window *snapshot)
{
    uint64_t complete_ns = UINT64_MAX;
    if (queued->voided & SOURCE_BIT(source))
        complete_ns = 0;
    else if (SOURCE_BIT(source) & SOURCES_OF_SCHEDULER)
        complete_ns = queue->progress.complete_ns;

    ARRAY_EACH(rest, &queue->rests) {
        uint64_t end_ns = MINIMUM((uint64_t)rest->range.end_ns, complete_ns);
        if (rest->source == source && add_rest(snapshot, source, (uint64_t)rest->range.start_ns, end_ns) < 0)
            return -ENOMEM;
    }
    return add_rest(snapshot, source, complete_ns, UINT64_MAX);
}

int window_rests_add_to(const WindowQueue *queue, const QueuedWindow *queued, Window *snapshot)
{
    SOURCES_EACH(source, snapshot->sources)
        if (add_source_rests(queue, queued, source, snapshot) < 0)
            return -ENOMEM;

    const Pauses *pauses = &queue->pauses;
    uint64_t end_ns = queued->begin_ns + (uint64_t)(snapshot->end_ns - snapshot->start_ns);
    for (size_t i = pauses_find(pauses, queued->begin_ns); i < pauses->count; i++) {
        if (pauses->items[i].start_ns >= end_ns)
            break;
        snapshot->sources |= SOURCE_BIT(SOURCE_PAUSED);
        if (add_rest(snapshot, SOURCE_PAUSED, pauses->items[i].start_ns, pauses->items[i].end_ns) < 0)
            return -ENOMEM;
    }
    return 0;
}
