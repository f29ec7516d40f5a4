#include "source/source.h"

#include "base/clock.h"

void source_append_loss(Buffer *events, SourceSet sources, Loss loss, const __u64 *count, uint64_t *seen)
{
    uint64_t all = __atomic_load_n(count, __ATOMIC_RELAXED), more = all - EXCHANGE(*seen, all);
    SOURCES_EACH(source, more ? sources : 0) {
        LossEvent event = {{.kind = EVENT_LOSS, .time_ns = clock_monotonic_ns()}, source, loss, more};
        event_append(events, &event, sizeof event, NULL, 0);
    }
}
