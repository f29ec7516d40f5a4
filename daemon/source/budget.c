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
                    .throttle.thinning = 1,
                    .sampling.credit_ns = cpus * SAVING_NS,
                    .hooks.credit_ns = cpus * SAVING_NS,
                    .checked_ns = now_ns};
}

bool budget_is_due(const Budget *budget, uint64_t now_ns)
{
    return budget->cpus > 0 && now_ns >= budget->checked_ns + CHECK_INTERVAL_NS;
}

/* Returns the credit before the limits on saving and on overdraft. */
static double settle(Account *account, double cpus, double gain_ns)
{
    double credit_ns = account->credit_ns + gain_ns;
    account->credit_ns = MINIMUM(MAXIMUM(credit_ns, -cpus * OVERDRAFT_NS), cpus * SAVING_NS);
    return credit_ns;
}

void budget_update(Budget *budget, uint64_t now_ns, uint64_t sampling_ns, uint64_t hooks_ns)
{
    Throttle *throttle = &budget->throttle;
    double allowed_ns = budget->cpus * (double)(now_ns - EXCHANGE(budget->checked_ns, now_ns)),
           half_ns = allowed_ns / 2;
    double sampled_ns = (double)(sampling_ns - EXCHANGE(budget->sampling.spent_ns, sampling_ns));
    double hooked_ns = (double)(hooks_ns - EXCHANGE(budget->hooks.spent_ns, hooks_ns));

    /* Attaching the hooks patches the kernel's code, so a pause lasts until there is enough saved for a good run. */
    double sampling_allowed_ns = allowed_ns - (throttle->pauses_hooks ? half_ns : MINIMUM(hooked_ns, half_ns));
    double hooks_credit_ns =
        settle(&budget->hooks, budget->cpus, allowed_ns - MINIMUM(sampled_ns, half_ns) - hooked_ns);
    throttle->pauses_hooks = hooks_credit_ns < (throttle->pauses_hooks ? budget->cpus * SAVING_NS / 4 : 0);

    /* Aims a little below the budget, which leaves something for paying back. */
    double credit_ns = settle(&budget->sampling, budget->cpus, sampling_allowed_ns - sampled_ns);
    double load = sampled_ns / sampling_allowed_ns;
    uint32_t fitting = (uint32_t)(throttle->thinning * MINIMUM(MAXIMUM(load / 0.9, 0.5), STEEPEST_RISE));
    if (credit_ns < 0 && load > 0.9)
        throttle->thinning = MINIMUM(fitting + 1, budget->most_thinning);
    else if (credit_ns > 0 && load < 0.8)
        throttle->thinning = MAXIMUM(fitting, 1);
}
