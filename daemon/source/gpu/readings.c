#include "source/gpu/readings.h"

#include "base/clock.h"
#include "decode/event.h"

/* Ten seconds of 100 counters at 1 kHz, while the loop is held up. */
#define MAX_POINTS 1000000

/* Processes come and go, so past this many counters all are forgotten at the next taking. */
#define MANY_COUNTERS 4096

#define PREFETCHED_POINTS 8

#define TAKING_BYTES (64 * KIB)

static void forget_counters(GpuReadings *readings)
{
    ARRAY_EACH(track, &readings->tracks)
        array_release(&track->points);
    array_release(&readings->tracks);
    interner_release(&readings->counters);
    readings->generation++;
}

void gpu_readings_release(GpuReadings *readings)
{
    forget_counters(readings);
}

/* A value that has not changed lengthens the last point, so an idle GPU takes next to no room. */
static inline __attribute__((always_inline)) void add(GpuReadings *readings, GpuTrack *track, Point point)
{
    Point *last = track->points.count ? &track->points.items[track->points.count - 1] : NULL;
    if (point.duration_ns <= 0 || !__builtin_isfinite(point.value) ||
        (last && point.start_ns < last->start_ns + last->duration_ns))
        return;
    track->last = point.value;
    if (track->points.count + PREFETCHED_POINTS < track->points.capacity)
        __builtin_prefetch(&track->points.items[track->points.count + PREFETCHED_POINTS], true);
    track->has_last = true;
    if (last && last->value == point.value && last->start_ns + last->duration_ns == point.start_ns)
        last->duration_ns += point.duration_ns;
    else if (readings->point_count < MAX_POINTS && ARRAY_PUSH(&track->points, point) == 0)
        readings->point_count++;
    else
        readings->lost++;
}

/* With the lock held. */
static void unstage(GpuReadings *readings)
{
    for (size_t count = readings->staged_count; readings->unstaged_count < count;) {
        const GpuStaged *staged = &readings->staged[readings->unstaged_count++];
        if (staged->memo.generation == readings->generation)
            add(readings, &readings->tracks.items[staged->memo.track], staged->point);
        else
            readings->lost++;
    }
}

void gpu_readings_clear_stage(GpuReadings *readings)
{
    pthread_mutex_lock(&readings->lock);
    unstage(readings);
    readings->staged_count = readings->unstaged_count = 0;
    pthread_mutex_unlock(&readings->lock);
}

void gpu_readings_add(GpuReadings *readings, const Counter *counter, GpuMemo *memo, Point point, bool is_late)
{
    SCOPED(buffer_release) Buffer packed = {0};
    counter_pack(counter, &packed);
    pthread_mutex_lock(&readings->lock);
    unstage(readings);
    if (packed.failed || ARRAY_EXTEND(&readings->tracks, readings->counters.count + 1) < 0 ||
        interner_add(&readings->counters, packed.bytes, packed.size, &memo->track) < 0)
        readings->lost++;
    else {
        GpuTrack *track = &readings->tracks.items[memo->track];
        int64_t first_ns = is_late && track->has_last ? point.duration_ns / 2 : 0;
        memo->generation = readings->generation;
        add(readings, track, (Point){point.start_ns, first_ns, track->last});
        add(readings, track, (Point){point.start_ns + first_ns, point.duration_ns - first_ns, point.value});
    }
    pthread_mutex_unlock(&readings->lock);
}

bool gpu_readings_take(GpuReadings *readings, uint32_t *next, Buffer *events)
{
    pthread_mutex_lock(&readings->lock);
    unstage(readings);
    bool forgets = *next == 0 && readings->counters.count > MANY_COUNTERS;
    for (; *next < readings->counters.count && (forgets || events->size < TAKING_BYTES); ++*next) {
        Points *points = &readings->tracks.items[*next].points;
        Counter counter =
            counter_unpack(interner_key(&readings->counters, *next), interner_key_size(&readings->counters, *next));
        readings->point_count -= points->count;
        if (points->count)
            event_append_points(events, &counter, points->items, EXCHANGE(points->count, 0));
    }
    bool has_more = *next < readings->counters.count;
    if (forgets)
        forget_counters(readings);
    uint64_t now_ns = clock_monotonic_ns();
    LossEvent loss = {
        {.kind = EVENT_LOSS, .time_ns = now_ns}, SOURCE_GPU, LOSS_NO_MEMORY, EXCHANGE(readings->lost, 0), now_ns};
    if (loss.samples)
        event_append(events, &loss, sizeof loss, NULL, 0);
    pthread_mutex_unlock(&readings->lock);
    return has_more;
}
