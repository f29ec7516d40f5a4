#include "source/budget.h"

#include "base/clock.h"

#define CHECK_INTERVAL_NS (900 * NS_PER_MS)

/* Unused budget is saved up for this long, which pays for the start and for each new program. */
#define SAVING_NS NS_PER_MINUTE

/* An overdraft is paid back, up to this much of the budget. Reading one large file must not cost an hour of samples. */
#define OVERDRAFT_NS (10 * NS_PER_S)

#define STEEPEST_RISE 4

/* Some of the cost does not fall with the rate, so there is a floor: a sample a second on each CPU. */
Budget budget_begin(double cpus, uint32_t frequency_hz, uint64_t now_ns)
{
    return (Budget){.cpus = cpus,
                    .most_thinning = frequency_hz,
                    .thinning = 1,
                    .credit_ns = cpus * SAVING_NS,
                    .checked_ns = now_ns};
}

bool budget_is_due(const Budget *budget, uint64_t now_ns)
{
    return budget->cpus > 0 && now_ns >= budget->checked_ns + CHECK_INTERVAL_NS;
}

void budget_update(Budget *budget, uint64_t now_ns, uint64_t spent_ns)
{
    double allowed_ns = budget->cpus * (double)(now_ns - EXCHANGE(budget->checked_ns, now_ns));
    double used_ns = (double)(spent_ns - EXCHANGE(budget->spent_ns, spent_ns)), load = used_ns / allowed_ns;
    double credit_ns = MAXIMUM(budget->credit_ns + allowed_ns - used_ns, -budget->cpus * OVERDRAFT_NS);
    budget->credit_ns = MINIMUM(credit_ns, budget->cpus * SAVING_NS);

    /* Aims a little below the budget, which leaves something for paying back. */
    double fitting = budget->thinning * MINIMUM(MAXIMUM(load / 0.9, 0.5), STEEPEST_RISE);
    uint32_t thinning = (uint32_t)fitting;
    if (credit_ns < 0 && load > 0.9)
        budget->thinning = MINIMUM(thinning + 1, budget->most_thinning);
    else if (credit_ns > 0 && load < 0.8)
        budget->thinning = MAXIMUM(thinning, 1);
}
