/* Which wakeups and waits get a stack, and what each then stands for. Compiled for BPF and for the tests. */
#pragma once

#include "bpf/settings.h"

#define DRAW_PERIOD_BITS 30 /* about a second */
#define DRAW_BURST 16
#define DRAW_STRATUM (1ull << 32)

/* How often something has happened, in this period and in the one before. */
typedef struct Pace {
    __u32 period, count, before;
    __u32 first_ns; /* into the period */
} Pace;

static inline __u32 pace_into_period_ns(__u64 now_ns)
{
    return now_ns % (1u << DRAW_PERIOD_BITS);
}

/* Counts one more, and returns how many this period has had. */
static inline __u32 pace_count(Pace *pace, __u64 now_ns)
{
    __u32 period = (__u32)(now_ns >> DRAW_PERIOD_BITS);
    if (period != pace->period)
        *pace = (Pace){.period = period,
                       .before = period == pace->period + 1 ? pace->count : 0,
                       .first_ns = pace_into_period_ns(now_ns)};
    return ++pace->count;
}

/* Counts one more, and returns N for a chance of one in N. That depends only on the past, so the weights are unbiased.
 */
static inline __u32 draw_one_in(Pace *pace, __u64 now_ns, __u32 allowance, __u32 busy_allowance)
{
    __u32 into_ns = pace_into_period_ns(now_ns);
    pace_count(pace, now_ns);
    __u64 rate = (__u64)(pace->count > pace->before ? pace->count : pace->before) * ALLOWANCE_UNIT;
    if (rate > allowance)
        return (__u32)(rate / busy_allowance + 1);
    /* A second's allowance within a millisecond would overflow the ring. */
    __u64 allowed = (__u64)(into_ns - pace->first_ns) * allowance / ALLOWANCE_UNIT >> DRAW_PERIOD_BITS;
    return pace->count <= DRAW_BURST + allowed ? 1 : allowance / busy_allowance + 1;
}

/*
 * A thread's short waits, laid end to end, are cut into strata of one long wait each, with a point at random in every
 * stratum. A wait counts a whole stratum for each point in it. So the total is right to within a stratum, and no rhythm
 * of the waits can hide one of them.
 */
typedef struct Strata {
    __u64 to_point; /* in DRAW_STRATUM units; 0 before the first wait */
    __u64 offset;   /* of that point in its stratum */
} Strata;

/* The weight of a wait, or 0. */
static inline __attribute__((always_inline)) __u64 draw_wait(Strata *strata, __u64 wait_ns, __u64 long_ns,
                                                             __u32 (*random)(void))
{
    if (wait_ns >= long_ns)
        return wait_ns;
    if (!strata->to_point)
        strata->to_point = (strata->offset = random()) + 1;

    __u64 length = wait_ns * DRAW_STRATUM / long_ns, weight_ns = 0;
    for (int point = 0; point < 2 && strata->to_point <= length; point++) {
        __u64 offset = random();
        strata->to_point += DRAW_STRATUM - strata->offset + offset;
        strata->offset = offset;
        weight_ns += long_ns;
    }
    strata->to_point -= length;
    return weight_ns;
}
