#include "source/sched/wakeup_counts.h"

#include <bpf/bpf.h>

#include "base/clock.h"

#define BATCH 512

typedef struct CountMapScan {
    uint64_t window_ns;
    WakeupCounts left;
    ARRAY(WakeupKey) past;
    Buffer *events;
} CountMapScan;

void wakeup_counts_release(WakeupCounts *counts)
{
    interner_release(&counts->keys);
    array_release(&counts->told);
}

static void reading_release(CountMapScan *reading)
{
    wakeup_counts_release(&reading->left);
    array_release(&reading->past);
}

static int read_entry(const WakeupCounts *counts, CountMapScan *reading, const WakeupKey *key, WakeupCount count)
{
    uint32_t id;
    reading->left.entries++;
    WakeupCount told = interner_find(&counts->keys, key, sizeof *key, &id) ? counts->told.items[id] : (WakeupCount){0};
    /* A time in the entry's window, or in the part of it that follows the last reading if it was cut short. */
    uint64_t time_ns = MINIMUM(MAXIMUM(counts->read_ns, count.until_ns - MINIMUM(reading->window_ns, count.until_ns)),
                               MINIMUM(count.until_ns - 1, reading->left.read_ns));
    CountEvent event = {{.kind = EVENT_COUNT, .time_ns = time_ns},
                        *key,
                        {count.count - told.count, count.blocked_ns - told.blocked_ns, 0}};
    if (event.count.count || event.count.blocked_ns)
        event_append(reading->events, &event, sizeof event, NULL, 0);

    if (count.until_ns + COUNTS_SETTLE_NS <= reading->left.read_ns)
        return ARRAY_PUSH(&reading->past, *key);
    int r = interner_add(&reading->left.keys, key, sizeof *key, &id);
    return r > 0 ? ARRAY_PUSH(&reading->left.told, count) : r;
}

int wakeup_counts_read(WakeupCounts *counts, int map_fd, uint64_t window_ns, Buffer *events)
{
    SCOPED(reading_release)
    CountMapScan reading = {
        window_ns, {.keys = INTERNER_OF(WakeupKey), .read_ns = clock_monotonic_ns()}, .events = events};
    WakeupKey keys[BATCH];
    WakeupCount values[BATCH];
    size_t size = events->size;
    uint64_t place, *from = NULL;
    int r = 0;
    for (bool is_last = false; !is_last && r == 0; from = &place) {
        uint32_t count = BATCH;
        r = bpf_map_lookup_batch(map_fd, from, &place, keys, values, &count, NULL);
        is_last = r == -ENOENT;
        r = is_last ? 0 : r;
        for (uint32_t i = 0; i < count && r == 0; i++)
            r = read_entry(counts, &reading, &keys[i], values[i]);
    }
    if (r < 0 || events->failed) {
        buffer_truncate(events, size);
        return r < 0 ? r : -ENOMEM;
    }

    ARRAY_EACH(key, &reading.past)
        bpf_map_delete_elem(map_fd, key);
    reading.left = EXCHANGE(*counts, reading.left);
    return 0;
}
