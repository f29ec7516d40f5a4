#include "model/window/window_queue.h"

#include "base/clock.h"
#include "model/window/window_gaps.h"

#define CLOCK_STEP_NS (100 * NS_PER_MS)

/* If profd was stopped for longer than this many windows, the time in between is a gap. */
#define MAX_CATCH_UP 8

void window_queue_release(WindowQueue *queue)
{
    ARRAY_EACH(queued, &queue->windows)
        window_free(queued->window);
    array_release(&queue->windows);
    array_release(&queue->source_pauses);
    array_release(&queue->pauses);
    array_release(&queue->spare_points);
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
    return ARRAY_PUSH(&queue->windows, (QueuedWindow){.window = TAKE(window), .begin_ns = begin_ns, .end_ns = end_ns});
}

Window *window_queue_at(WindowQueue *queue, uint64_t time_ns)
{
    if (!queue->windows.count)
        return NULL;
    if (queue->limit_ns)
        time_ns = MINIMUM(time_ns, queue->limit_ns - 1);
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

/*
 * The time whose data go to a window. The oldest also takes what is late for those before it, unless those were stored
 * with a gap in its place. After a handover, the last takes what follows. What lies between two windows is in a gap.
 */
typedef struct Catchment {
    uint64_t begin_ns, end_ns;
} Catchment;

static Catchment catchment_of(const WindowQueue *queue, const QueuedWindow *queued, SourceId source)
{
    Catchment catchment = {queued->begin_ns, queued->end_ns};
    if (queued == queue->windows.items)
        catchment.begin_ns = source_has_trait(source, SOURCE_IS_BATCHED) ? queue->stored_gap_end_ns : 0;
    if (queued == last_of(queue))
        catchment.end_ns = UINT64_MAX;
    return catchment;
}

/* The part of an amount of a spread sample that came about up to a time, and outside the pauses. */
static uint64_t part_until(const WindowQueue *queue, const Sample *sample, uint64_t amount, uint64_t time_ns)
{
    time_ns = MINIMUM(MAXIMUM(time_ns, sample->since_ns), sample->time_ns);
    uint64_t passed_ns = pauses_leave(&queue->pauses, sample->since_ns, time_ns);
    return (uint64_t)((unsigned __int128)amount * passed_ns / (sample->time_ns - sample->since_ns));
}

static uint64_t part_in(const WindowQueue *queue, const Sample *sample, uint64_t amount, Catchment catchment)
{
    if (!amount)
        return 0;
    return part_until(queue, sample, amount, catchment.end_ns) - part_until(queue, sample, amount, catchment.begin_ns);
}

static int add_to(const WindowQueue *queue, const QueuedWindow *queued, const Sample *sample)
{
    bool is_batched = source_has_trait(sample->type->source, SOURCE_IS_BATCHED);
    if (is_batched && sample->time_ns > queue->progress.complete_ns)
        return window_add_provisional(queued->window, sample);
    return window_add(queued->window, sample);
}

static int add_spread(WindowQueue *queue, const Sample *sample)
{
    if (!window_queue_at(queue, sample->time_ns - 1))
        return -ENOMEM;
    ARRAY_EACH(queued, &queue->windows) {
        Catchment catchment = catchment_of(queue, queued, sample->type->source);
        Sample part = *sample;
        part.value = part_in(queue, sample, sample->value, catchment);
        part.others = part_in(queue, sample, sample->others, catchment);
        if ((part.value || part.others) && add_to(queue, queued, &part) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* A window that had ended when the level was last told has its last state already. */
static bool takes_level(const QueuedWindow *queued, const Sample *sample)
{
    return queued->end_ns > sample->since_ns && queued->begin_ns <= sample->time_ns;
}

void window_queue_clear_level(WindowQueue *queue, const Sample *sample)
{
    window_queue_at(queue, sample->time_ns);
    ARRAY_EACH(queued, &queue->windows)
        if (takes_level(queued, sample))
            window_clear_level(queued->window, sample->type);
}

static int add_level(WindowQueue *queue, const Sample *sample)
{
    ARRAY_EACH(queued, &queue->windows)
        if (takes_level(queued, sample) && window_add(queued->window, sample) < 0)
            return -ENOMEM;
    return 0;
}

int window_queue_add(WindowQueue *queue, const Sample *sample)
{
    if (sample->type->is_level)
        return add_level(queue, sample);
    if ((sample->value || sample->others) && sample->since_ns && sample->since_ns < sample->time_ns)
        return add_spread(queue, sample);

    if (!window_queue_at(queue, sample->time_ns))
        return -ENOMEM;
    if (pauses_contain(&queue->pauses, sample->time_ns))
        return 0;
    ARRAY_EACH(queued, &queue->windows) {
        Catchment catchment = catchment_of(queue, queued, sample->type->source);
        if (sample->time_ns >= catchment.begin_ns && sample->time_ns < catchment.end_ns)
            return add_to(queue, queued, sample);
    }
    return 0;
}

void window_queue_add_loss(WindowQueue *queue, SourceId source, Loss loss, uint64_t count, uint64_t since_ns,
                           uint64_t until_ns)
{
    if (!window_queue_at(queue, until_ns))
        return;
    uint64_t given = 0;
    ARRAY_EACH(queued, &queue->windows) {
        uint64_t due = count;
        if (queued->end_ns <= since_ns && queued != last_of(queue))
            due = 0;
        else if (queued->end_ns <= until_ns && queued != last_of(queue))
            due = (uint64_t)((unsigned __int128)count * (queued->end_ns - since_ns) / (until_ns - since_ns));
        queued->window->lost[source][loss] += due - given;
        given = due;
    }
}

int window_queue_add_outage(WindowQueue *queue, SourceId source, uint64_t since_ns, uint64_t until_ns)
{
    if (!window_queue_at(queue, until_ns))
        return -ENOMEM;
    if (!source_has_trait(source, SOURCE_IS_BATCHED))
        return ARRAY_PUSH(&queue->source_pauses, (SourcePause){source, {(int64_t)since_ns, (int64_t)until_ns}});

    /* What follows the outage is sound, and gets a window of its own. */
    window_queue_cut(queue);
    ARRAY_EACH(queued, &queue->windows)
        if (queued->begin_ns <= until_ns && queued->end_ns > since_ns)
            queued->voided |= SOURCE_BIT(source);
    return 0;
}

static uint64_t middle_of(const Point *point)
{
    return (uint64_t)(point->start_ns + point->duration_ns / 2);
}

static void use_spare(CounterPoints *spare, CounterPoints *points, size_t more)
{
    spare->count = 0;
    if (points->count + more > points->capacity && spare->capacity > points->capacity &&
        ARRAY_APPEND(spare, points) == 0)
        *spare = EXCHANGE(*points, *spare);
}

/* A point is in the window of its middle. Those that follow it up to a window's end or a pause are added with it. */
int window_queue_add_points(WindowQueue *queue, const Counter *counter, const Point *points, size_t count)
{
    const Pauses *pauses = &queue->pauses;
    bool has_failed = false;
    for (size_t first = 0, end = 1; first < count; first = end++) {
        uint64_t time_ns = middle_of(&points[first]);
        Window *window = window_queue_at(queue, time_ns);
        has_failed |= !window;
        if (!window || pauses_contain(pauses, time_ns))
            continue;
        size_t pause = pauses_find(pauses, time_ns);
        uint64_t limit_ns = MINIMUM(window_queue_end_after(queue, time_ns),
                                    pause < pauses->count ? pauses->items[pause].start_ns : UINT64_MAX);
        for (; end < count && middle_of(&points[end]) - time_ns < limit_ns - time_ns; end++)
            time_ns = middle_of(&points[end]);
        queue->latest_ns = MAXIMUM(queue->latest_ns, time_ns);
        use_spare(&queue->spare_points, &window->points, end - first);
        has_failed |= window_add_points(window, counter, &points[first], end - first) < 0;
    }
    return has_failed ? -ENOMEM : 0;
}

uint64_t window_queue_end_after(const WindowQueue *queue, uint64_t time_ns)
{
    ARRAY_EACH(queued, &queue->windows)
        if (queued->end_ns > time_ns)
            return queued->end_ns;
    const QueuedWindow *last = last_of(queue);
    uint64_t length_ns = (uint64_t)queue->length_ns;
    return last ? time_ns + length_ns - (time_ns + (uint64_t)queue->wall_offset_ns) % length_ns : 0;
}

void window_queue_cut(WindowQueue *queue)
{
    QueuedWindow *last = last_of(queue);
    if (last)
        last->end_ns = MINIMUM(last->end_ns, MAXIMUM(queue->latest_ns, last->begin_ns) + 1);
}

/* The other flags hold for a whole session. This one is for the windows from the last tick up to this time. */
static void mark_sampled_switches(WindowQueue *queue, uint64_t time_ns)
{
    if (!queue->progress.has_stopped)
        window_queue_at(queue, time_ns);
    ARRAY_EACH(queued, &queue->windows)
        if (queued->end_ns > queue->ticked_ns)
            queued->window->flags |= WINDOW_SAMPLED_SWITCHES;
}

void window_queue_advance(WindowQueue *queue, uint64_t time_ns, const Progress *progress)
{
    window_gaps_follow(queue, time_ns, progress);
    if ((queue->progress.flags | progress->flags) & WINDOW_SAMPLED_SWITCHES)
        mark_sampled_switches(queue, time_ns);
    queue->progress = *progress;
    queue->ticked_ns = time_ns;
    if (progress->has_stopped)
        return;
    int64_t offset_ns = (int64_t)((uint64_t)progress->wall_ns - time_ns);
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
    ARRAY_EACH(queued, &queue->windows)
        if (queued->end_ns <= time_ns && !queued->noticed_ns)
            queued->noticed_ns = time_ns;
}

void window_queue_pop(WindowQueue *queue)
{
    const QueuedWindow *oldest = queue->windows.items;
    WindowOmissions omissions = window_gaps_omissions(queue, oldest);
    if (omissions.whole || omissions.provisional)
        queue->stored_gap_end_ns = oldest->end_ns;
    window_free(oldest->window);
    memmove(queue->windows.items, queue->windows.items + 1, --queue->windows.count * sizeof *queue->windows.items);
}

static void begin_at(WindowQueue *queue, uint64_t time_ns)
{
    const Window *first = window_queue_at(queue, time_ns);
    if (!first)
        return;
    while (queue->windows.items[0].window != first)
        window_queue_pop(queue);
    QueuedWindow *queued = queue->windows.items;
    queued->window->start_ns += (int64_t)(time_ns - queued->begin_ns);
    queued->window->serial = queued->begin_ns = time_ns;
}

int window_queue_hand_over(WindowQueue *queue, WindowQueue *next, uint64_t time_ns)
{
    pauses_set(&next->pauses, false, time_ns);
    begin_at(next, time_ns);
    queue->limit_ns = time_ns;
    return pauses_set(&queue->pauses, true, time_ns);
}

int window_queue_snapshot(const WindowQueue *queue, const QueuedWindow *queued, bool is_last, Window **ret)
{
    AUTO(window_free) Window *snapshot = NULL;
    int r = window_snapshot_without(queued->window, window_gaps_omissions(queue, queued), is_last, &snapshot);
    if (r < 0)
        return r;
    uint64_t end_ns = MINIMUM(queued->end_ns, MAXIMUM(queue->latest_ns, queued->begin_ns) + 1);
    snapshot->end_ns = (int64_t)((uint64_t)snapshot->start_ns + (end_ns - queued->begin_ns));
    snapshot->sources = queue->progress.sources;
    snapshot->flags |= queue->progress.flags & ~(WindowFlags)WINDOW_SAMPLED_SWITCHES;
    r = window_gaps_add_to(queue, queued, snapshot);
    if (r == 0)
        *ret = TAKE(snapshot);
    return r;
}
