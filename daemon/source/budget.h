/*
 * Keeps collection within its share of the CPUs. Sampling is thinned, and may use half of the share and whatever the
 * scheduler's hooks leave. Those never pause, but watch every switch only while that takes a small part of the share.
 */
#pragma once

#include "source/source.h"

typedef struct Account {
    double credit_ns;
    uint64_t spent_ns;
} Account;

typedef struct Budget {
    double cpus; /* the share, in CPUs; 0 for no limit */
    uint32_t most_thinning;
    Throttle throttle;
    Account sampling, hooks;
    uint64_t checked_ns;
} Budget;

Budget budget_begin(double cpus, uint32_t frequency_hz, uint64_t now_ns);

/* It is updated when it is due, with the CPU used since the beginning: by the hooks, and by everything else. */
bool budget_is_due(const Budget *budget, uint64_t now_ns);
void budget_update(Budget *budget, uint64_t now_ns, uint64_t sampling_ns, uint64_t hooks_ns);
