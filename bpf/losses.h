/*
 * What a program could not deliver, and when. The daemon may learn of it much later, as after a stall, and must still
 * put it in the right windows. It sets these back to zero as it reads them.
 */
#pragma once

#include <linux/types.h>

typedef struct Losses {
    __u64 count;
    __u64 first_ns, last_ns;
} Losses;

/* A time in which the ring took no record, although some were offered. A shorter one is only a burst. */
typedef struct Outage {
    __u64 first_ns, last_ns;
} Outage;

#define OUTAGE_LEAST_NS 1000000000

#ifdef __bpf__
static inline __attribute__((always_inline)) void losses_add(Losses *losses, __u64 count, __u64 now_ns)
{
    if (!losses->first_ns)
        losses->first_ns = now_ns;
    losses->last_ns = now_ns;
    __sync_fetch_and_add(&losses->count, count);
}

static inline __attribute__((always_inline)) void outage_follow(Outage *outage, int was_sent, __u64 now_ns)
{
    if (!was_sent) {
        if (!outage->first_ns)
            outage->first_ns = now_ns;
        outage->last_ns = now_ns;
    } else if (outage->first_ns && outage->last_ns < outage->first_ns + OUTAGE_LEAST_NS)
        outage->first_ns = 0;
}
#endif
