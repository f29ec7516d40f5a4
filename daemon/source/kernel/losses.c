#include "source/kernel/losses.h"

#include "base/clock.h"

static void append_for_each(Buffer *events, SourceSet sources, LossEvent event)
{
    SOURCES_EACH(source, sources) {
        event.source = source;
        event_append(events, &event, sizeof event, NULL, 0);
    }
}

void losses_take(Buffer *events, SourceSet sources, Loss loss, Losses *losses)
{
    uint64_t count = __atomic_exchange_n(&losses->count, 0, __ATOMIC_SEQ_CST);
    if (!count)
        return;
    uint64_t first_ns = __atomic_exchange_n(&losses->first_ns, 0, __ATOMIC_SEQ_CST);
    uint64_t last_ns = __atomic_load_n(&losses->last_ns, __ATOMIC_SEQ_CST);

    /* A loss that came during the last reading has no first time, and two CPUs can write theirs in either order. */
    if (!first_ns || first_ns > last_ns)
        first_ns = last_ns;
    LossEvent event = {{.kind = EVENT_LOSS, .time_ns = last_ns}, .loss = loss, .samples = count, .since_ns = first_ns};
    append_for_each(events, sources, event);
}

void outage_take(Buffer *events, SourceSet sources, Outage *outage)
{
    uint64_t first_ns = __atomic_exchange_n(&outage->first_ns, 0, __ATOMIC_SEQ_CST);
    uint64_t last_ns = __atomic_load_n(&outage->last_ns, __ATOMIC_SEQ_CST);
    if (first_ns && last_ns >= first_ns + OUTAGE_LEAST_NS)
        append_for_each(events, sources, (LossEvent){{.kind = EVENT_OUTAGE, .time_ns = last_ns}, .since_ns = first_ns});
}

void losses_read(Buffer *events, SourceSet sources, Loss loss, const __u64 *count, LossReading *last)
{
    LossReading now = {__atomic_load_n(count, __ATOMIC_RELAXED), clock_monotonic_ns()};
    LossEvent event = {
        {.kind = EVENT_LOSS, .time_ns = now.time_ns},
        .loss = loss,
        .samples = now.count - last->count,
        .since_ns = last->time_ns ?: now.time_ns,
    };
    if (event.samples)
        append_for_each(events, sources, event);
    *last = now;
}
