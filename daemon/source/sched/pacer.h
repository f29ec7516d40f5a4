/* Holds the number of stacks that the scheduler's hooks take to a budget, by steering their chances. */
#pragma once

#include "base/macros.h"
#include "bpf/settings.h"

typedef struct Ration {
    double credit; /* in stacks */
    uint64_t seen;
} Ration;

typedef struct Pacer {
    uint32_t frequency_hz;
    double stacks_per_s; /* for wakeups, and again for waits */
    double allowance, long_wait_ns;
    Ration wakeups, waits;
    uint64_t checked_ns;
} Pacer;

Pacer pacer_begin(uint32_t frequency_hz, size_t cpus, uint64_t now_ns);

/* Takes in what has been sampled. The budget is divided by `thinning`. */
void pacer_update(Pacer *pacer, uint64_t now_ns, const SchedTotals *totals, uint32_t thinning);

void pacer_steer(const Pacer *pacer, SchedControl *control);
