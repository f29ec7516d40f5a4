#include "model/window_queue.h"

#include "base/clock.h"

#define CLOCK_STEP_NS (100 * NS_PER_MS)

/* If profd was stopped for longer than this many windows, the time in between is a gap. */
#define MAX_CATCH_UP 8

void window_queue_release(WindowQueue *queue)
{
    ARRAY_EACH(queued, &queue->windows)
        window_free(queued->window);
    array_release(&queue->windows);
}

static QueuedWindow *last_of(const WindowQueue *queue)
{
    return queue->windows.count ? &queue->windows.items[queue->windows.count - 1] : NULL;
}

static int append(WindowQueue *queue, uint64_t begin_ns)
{
    AUTO(window_free) Window *window = window_new();
    if (!window)
        return -ENOMEM;
    window->serial = begin_ns;
    window->period_ns = queue->period_ns;
    window->start_ns = MAXIMUM((int64_t)(begin_ns + (uint64_t)queue->wall_offset_ns), 0);
    uint64_t end_ns = begin_ns + (uint64_t)(queue->length_ns - window->start_ns % queue->length_ns);
    return ARRAY_PUSH(&queue->windows, (QueuedWindow){TAKE(window), begin_ns, end_ns});
}

Window *window_queue_at(WindowQueue *queue, uint64_t time_ns)
{
    if (!queue->windows.count)
        return NULL;
    if (window_memory(last_of(queue)->window) >= WINDOW_MAX_BYTES)
        window_queue_cut(queue);
    queue->latest_ns = MAXIMUM(queue->latest_ns, time_ns);
    for (uint64_t end_ns; time_ns >= (end_ns = last_of(queue)->end_ns);)
        if (append(queue, (time_ns - end_ns) / (uint64_t)queue->length_ns >= MAX_CATCH_UP ? time_ns : end_ns) < 0)
            return NULL;

    QueuedWindow *queued = last_of(queue);
    while (queued > queue->windows.items && time_ns < queued->begin_ns)
        queued--;
    return queued->window;
}

void window_queue_cut(WindowQueue *queue)
{
    QueuedWindow *last = last_of(queue);
    if (last)
        last->end_ns = MINIMUM(last->end_ns, MAXIMUM(queue->latest_ns, last->begin_ns) + 1);
}

void window_queue_advance(WindowQueue *queue, uint64_t time_ns, int64_t wall_ns)
{
    int64_t offset_ns = (int64_t)((uint64_t)wall_ns - time_ns);
    if (!queue->windows.count) {
        queue->wall_offset_ns = offset_ns;
        append(queue, time_ns);
    }
    window_queue_at(queue, time_ns);

    uint64_t step_ns = (uint64_t)offset_ns - (uint64_t)queue->wall_offset_ns;
    if (step_ns + CLOCK_STEP_NS > 2 * CLOCK_STEP_NS && queue->windows.count) {
        window_queue_cut(queue);
        queue->wall_offset_ns = offset_ns;
        append(queue, last_of(queue)->end_ns);
    }
}

void window_queue_pop(WindowQueue *queue)
{
    window_free(queue->windows.items[0].window);
    memmove(queue->windows.items, queue->windows.items + 1, --queue->windows.count * sizeof *queue->windows.items);
}

int window_queue_snapshot(const WindowQueue *queue, const QueuedWindow *queued, Window **ret)
{
    int r = window_snapshot(queued->window, ret);
    uint64_t end_ns = MINIMUM(queued->end_ns, MAXIMUM(queue->latest_ns, queued->begin_ns) + 1);
    if (r == 0)
        (*ret)->end_ns = (int64_t)((uint64_t)(*ret)->start_ns + (end_ns - queued->begin_ns));
    return r;
}
