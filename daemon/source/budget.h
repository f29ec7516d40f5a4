/* Decides, from the CPU that collection has used, how thinly to sample so that it stays within its share. */
#pragma once

#include "base/macros.h"

typedef struct Budget {
    double cpus; /* the share, in CPUs; 0 for no limit */
    uint32_t most_thinning;
    uint32_t thinning; /* one in this many ticks is sampled */
    double credit_ns;
    uint64_t checked_ns, spent_ns;
} Budget;

Budget budget_begin(double cpus, uint32_t frequency_hz, uint64_t now_ns);

/* It is updated when it is due. `spent_ns` is all the CPU used since the beginning. */
bool budget_is_due(const Budget *budget, uint64_t now_ns);
void budget_update(Budget *budget, uint64_t now_ns, uint64_t spent_ns);
