#include "source/budget.h"

#include "base/clock.h"

#define CHECK_INTERVAL_NS (900 * NS_PER_MS)

/* Unused budget is saved up for this long, which pays for the start and for each new program. */
#define SAVING_NS NS_PER_MINUTE

/* An overdraft is paid back, up to this much of the budget. Reading one large file must not cost an hour of samples. */
#define OVERDRAFT_NS (10 * NS_PER_S)

#define STEEPEST_RISE 4

/* Watching every switch may take this part of the budget. It slows the programs themselves, and is rarely needed. */
#define ALL_SWITCHES_SHARE 0.15

/* About how much more it costs than sampling them. Too low a guess would make the hooks come and go. */
#define ALL_SWITCHES_COST_RATIO 8

/* Some of the cost does not fall with the rate, so there is a floor: a sample a second on each CPU. */
Budget budget_begin(double cpus, uint32_t frequency_hz, uint64_t now_ns)
{
    return (Budget){.cpus = cpus,
                    .most_thinning = frequency_hz,
                    .throttle = {.thinning = 1, .cpus = cpus},
                    .sampling.credit_ns = cpus * SAVING_NS,
                    .hooks.credit_ns = cpus * ALL_SWITCHES_SHARE * SAVING_NS,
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

/* Attaching the hooks patches the kernel's code, so they come back only once half of the saving is there again. */
static void choose_switch_mode(Budget *budget, double allowed_ns, double hooked_ns)
{
    Throttle *throttle = &budget->throttle;
    double cpus = budget->cpus * ALL_SWITCHES_SHARE;
    double cost_ns = throttle->samples_switches ? hooked_ns * ALL_SWITCHES_COST_RATIO : hooked_ns;
    double credit_ns = settle(&budget->hooks, cpus, allowed_ns * ALL_SWITCHES_SHARE - cost_ns);
    throttle->samples_switches = credit_ns < (throttle->samples_switches ? cpus * SAVING_NS / 2 : 0);
}

void budget_update(Budget *budget, uint64_t now_ns, uint64_t sampling_ns, uint64_t hooks_ns)
{
    Throttle *throttle = &budget->throttle;
    double allowed_ns = budget->cpus * (double)(now_ns - EXCHANGE(budget->checked_ns, now_ns));
    double sampled_ns = (double)(sampling_ns - EXCHANGE(budget->sampling.spent_ns, sampling_ns));
    double hooked_ns = (double)(hooks_ns - EXCHANGE(budget->hooks.spent_ns, hooks_ns));
    choose_switch_mode(budget, allowed_ns, hooked_ns);
    double sampling_allowed_ns = allowed_ns - MINIMUM(hooked_ns, allowed_ns / 2);

    /* Aims a little below the budget, which leaves something for paying back. */
    double credit_ns = settle(&budget->sampling, budget->cpus, sampling_allowed_ns - sampled_ns);
    double load = sampled_ns / sampling_allowed_ns;
    uint32_t fitting = (uint32_t)(throttle->thinning * MINIMUM(MAXIMUM(load / 0.9, 0.5), STEEPEST_RISE));
    if (credit_ns < 0 && load > 0.9)
        throttle->thinning = MINIMUM(fitting + 1, budget->most_thinning);
    else if (credit_ns > 0 && load < 0.8)
        throttle->thinning = MAXIMUM(fitting, 1);
}
