#include "decode/event.h"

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

void event_append_points(Buffer *out, const Counter *counter, const Point *points, size_t count)
{
    size_t start = out->size;
    const Point *last = &points[count - 1];
    PointEvent event = {{.kind = EVENT_POINT, .time_ns = (uint64_t)(last->start_ns + last->duration_ns)},
                        .count = (uint32_t)count};
    event_append(out, &event, sizeof event, points, count * sizeof *points);
    size_t counter_at = out->size;
    counter_pack(counter, out);
    event.counter_bytes = (uint32_t)(out->size - counter_at);
    buffer_append(out, &(uint64_t){0}, ALIGN_UP(out->size, 8) - out->size);
    event.header.size = (uint32_t)(out->size - start);
    if (out->failed)
        buffer_truncate(out, start);
    else
        memcpy(out->bytes + start, &event, sizeof event);
}

void event_append_point(Buffer *out, const Counter *counter, uint64_t since_ns, uint64_t time_ns, double value)
{
    event_append_points(out, counter, &(Point){(int64_t)since_ns, (int64_t)(time_ns - since_ns), value}, 1);
}

const MapEvent *scan_next(const ScanEvent *scan, const MapEvent *map)
{
    const char *next = map ? (const char *)map + map->header.size : (const char *)(scan + 1);
    return next < (const char *)scan + scan->header.size ? (const void *)next : NULL;
}
