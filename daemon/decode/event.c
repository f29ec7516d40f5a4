#include "decode/event.h"

#include <math.h>

void event_append(Buffer *out, const void *fixed, size_t fixed_size, const void *tail, size_t tail_size)
{
    size_t size = ALIGN_UP(fixed_size + tail_size, 8);
    char *event = buffer_extend(out, size);
    if (!event)
        return;
    memset(event + size - 8, 0, 8);
    memcpy(event, fixed, fixed_size);
    if (tail_size)
        memcpy(event + fixed_size, tail, tail_size);
    ((Event *)(void *)event)->size = (uint32_t)size;
}

void event_append_point(Buffer *out, const Counter *counter, uint64_t since_ns, uint64_t time_ns, double value)
{
    SCOPED(buffer_release) Buffer packed = {0};
    counter_pack(counter, &packed);
    PointEvent point = {{.kind = EVENT_POINT, .time_ns = time_ns}, since_ns, value, packed.size};
    out->failed |= packed.failed;
    event_append(out, &point, sizeof point, packed.bytes, packed.size);
}

static bool point_is_valid(const PointEvent *point)
{
    if (point->header.size < sizeof *point || point->counter_bytes > point->header.size - sizeof *point ||
        point->since_ns >= point->header.time_ns || point->header.time_ns > INT64_MAX || !isfinite(point->value))
        return false;
    size_t texts = 0;
    for (size_t i = 0; i < point->counter_bytes; i++)
        texts += !point->counter[i];
    return texts && texts % 2 == 0 && !point->counter[point->counter_bytes - 1];
}

static bool wait_is_valid(const WaitRecord *wait)
{
    return wait->header.size == sizeof *wait && wait->key.cause < CAUSE_COUNT && wait->left_ns <= wait->woken_ns &&
           wait->woken_ns <= wait->ready_ns && wait->since_ns <= wait->ready_ns &&
           wait->ready_ns <= wait->header.time_ns;
}

static bool ends_in_text(const Event *event, size_t fixed_size)
{
    return event->size > fixed_size && ((const char *)event)[event->size - 1] == '\0';
}

static bool sample_is_valid(const SampleRecord *sample)
{
    if (sample->header.size < sizeof *sample || sample->page_count > SAMPLE_MAX_PAGES || !sample->thinning ||
        sample->purpose >= SAMPLE_PURPOSE_COUNT || sample->timer_slot >= TIMER_SLOTS ||
        sample->walked_frames > UNWIND_MAX_FRAMES || sample->kernel_frames > SAMPLE_MAX_KERNEL_FRAMES ||
        sample->cgroup_bytes > SAMPLE_MAX_CGROUP_BYTES)
        return false;
    size_t size = sizeof *sample + (sample->kernel_frames + sample->walked_frames) * sizeof(__u64) +
                  ALIGN_UP((size_t)sample->cgroup_bytes, 8) + (size_t)sample->page_count * SAMPLE_PAGE_SIZE;
    return size == sample->header.size && (!sample->cgroup_bytes || !sample_cgroup(sample)[sample->cgroup_bytes - 1]);
}

static bool scan_is_valid(const Event *event)
{
    size_t at = sizeof(ScanEvent);
    while (at + sizeof(Event) <= event->size) {
        const Event *map = (const void *)((const char *)event + at);
        if (map->kind != EVENT_MAP || !event_is_valid(map, event->size - at))
            return false;
        at += map->size;
    }
    return at == event->size;
}

bool event_is_valid(const Event *event, size_t size)
{
    if (size < sizeof *event || event->size < sizeof *event || event->size > size || event->size % 8)
        return false;
    const MapEvent *map = (const void *)event;
    const ImageEvent *image = (const void *)event;
    const LossEvent *loss = (const void *)event;
    switch (event->kind) {
    case EVENT_SAMPLE:
        return sample_is_valid((const void *)event);
    case EVENT_MAP:
        return ends_in_text(event, sizeof *map) && map->start < map->end;
    case EVENT_FORK:
    case EVENT_EXEC:
    case EVENT_EXIT:
    case EVENT_FORGET:
        return event->size == sizeof(TaskEvent);
    case EVENT_RESET:
        return true;
    case EVENT_SCAN:
        return scan_is_valid(event);
    case EVENT_FILE:
        return ends_in_text(event, sizeof(FileEvent));
    case EVENT_IMAGE:
        return event->size >= sizeof *image && image->image < IMAGE_KIND_COUNT &&
               image->content_bytes <= event->size - sizeof *image;
    case EVENT_TICK:
        return event->size == sizeof(TickEvent);
    case EVENT_WAIT:
        return wait_is_valid((const void *)event);
    case EVENT_RUN:
        return event->size == sizeof(RunRecord);
    case EVENT_LOSS:
        return event->size == sizeof *loss && loss->source < SOURCE_COUNT && loss->loss < LOSS_COUNT;
    case EVENT_COUNT:
        return event->size == sizeof(CountEvent) && ((const CountEvent *)event)->key.cause < CAUSE_COUNT;
    case EVENT_POINT:
        return point_is_valid((const void *)event);
    default:
        return false;
    }
}

const MapEvent *scan_next(const ScanEvent *scan, const MapEvent *map)
{
    const char *next = map ? (const char *)map + map->header.size : (const char *)(scan + 1);
    return next < (const char *)scan + scan->header.size ? (const void *)next : NULL;
}
