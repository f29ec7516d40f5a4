#include "gateway/push_pace.h"

#include "base/clock.h"
#include "base/macros.h"

/* With the default of 1 MiB, that is below Pyroscope's 4 MB a second. */
#define FULL_REQUESTS_PER_SECOND 3

/* Longer than the longest backoff. */
#define CALM_NS (2 * NS_PER_MINUTE)

/* More than a request has room for. */
#define ENOUGH_PROFILES 65536

PushPace push_pace_new(uint64_t max_bytes)
{
    return (PushPace){.bytes_per_second = FULL_REQUESTS_PER_SECOND * (double)max_bytes};
}

/* A host that collects more than the pace allows still has to catch up. */
void push_pace_on_request(PushPace *pace, uint64_t expanded_bytes, uint64_t covered_ns, uint64_t now_ns)
{
    uint64_t pause_ns = (uint64_t)((double)expanded_bytes / pace->bytes_per_second * NS_PER_S);
    pace->next_ns = now_ns + MINIMUM(pause_ns, covered_ns / 2);
}

void push_pace_on_overload(PushPace *pace, uint32_t profiles, uint64_t now_ns)
{
    if (now_ns < pace->calm_ns)
        pace->max_profiles = MAXIMUM(profiles / 2, 1);
    pace->calm_ns = now_ns + CALM_NS;
}

void push_pace_recover(PushPace *pace, uint64_t now_ns)
{
    if (!pace->max_profiles || now_ns < pace->calm_ns)
        return;
    pace->max_profiles = pace->max_profiles < ENOUGH_PROFILES ? 2 * pace->max_profiles : 0;
    pace->calm_ns = now_ns + CALM_NS;
}
