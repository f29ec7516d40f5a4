/* Holds the number of stacks that the scheduler's hooks take to a budget, by steering their chances. */
#pragma once

#include "base/macros.h"
#include "bpf/settings.h"

typedef struct Ration {
    double credit; /* in stacks */
    uint64_t seen;
} Ration;

typedef struct Pacer {
    uint32_t frequency_hz, cpus;
    uint32_t thinning; /* the budget is divided by this */
    SwitchMode mode;
    double allowance, long_wait_ns, look_allowance;
    Ration wakeups, waits, sleepers; /* each has the whole budget */
    uint64_t checked_ns, looked_ns;
} Pacer;

Pacer pacer_begin(uint32_t frequency_hz, size_t cpus, uint64_t now_ns);

void pacer_set_mode(Pacer *pacer, SwitchMode mode);

/* These take in what the hooks have sampled, and what a look has. */
void pacer_update(Pacer *pacer, uint64_t now_ns, const SchedTotals *totals, uint32_t thinning);
void pacer_update_looks(Pacer *pacer, uint64_t now_ns, const SchedTotals *totals);

void pacer_steer(const Pacer *pacer, SchedControl *control);
