#include "source/sched/pacer.h"

#include "base/clock.h"

/* As many as there are CPU samples, but on any machine enough for every wakeup of a few busy timers. */
#define LEAST_STACKS_PER_S 200

/* Wakeups a second, of one thread by one cause. */
#define MOST_ALLOWANCE 128.0
#define LEAST_ALLOWANCE (1.0 / ALLOWANCE_UNIT)

#define CHECK_INTERVAL_NS (900 * NS_PER_MS)
#define STEEPEST_FALL 8
#define STEEPEST_RISE 2

/* Unused budget is saved for this long, so that a burst, as when a program starts, changes nothing. */
#define SAVING_S 10

Pacer pacer_begin(uint32_t frequency_hz, size_t cpus, uint64_t now_ns)
{
    double stacks_per_s = (double)MAXIMUM(frequency_hz * cpus, LEAST_STACKS_PER_S);
    return (Pacer){.frequency_hz = frequency_hz,
                   .stacks_per_s = stacks_per_s,
                   .allowance = MOST_ALLOWANCE,
                   .long_wait_ns = (double)NS_PER_S / frequency_hz,
                   .wakeups.credit = stacks_per_s * SAVING_S,
                   .waits.credit = stacks_per_s * SAVING_S,
                   .checked_ns = now_ns};
}

/* What to multiply a chance by. Between half of the budget and all of it, nothing changes. */
static double correction(Ration *ration, uint64_t all, double per_s, double passed_s)
{
    double taken = (double)(all - EXCHANGE(ration->seen, all)), allowed = per_s * passed_s;
    double credit = ration->credit + allowed - taken;
    ration->credit = MINIMUM(MAXIMUM(credit, 0), per_s * SAVING_S);
    if (credit < 0)
        return MAXIMUM(0.9 * allowed / taken, 1.0 / STEEPEST_FALL);
    return taken < allowed / STEEPEST_RISE ? STEEPEST_RISE : 1;
}

void pacer_update(Pacer *pacer, uint64_t now_ns, const SchedTotals *totals, uint32_t thinning)
{
    if (now_ns < pacer->checked_ns + CHECK_INTERVAL_NS)
        return;
    double per_s = pacer->stacks_per_s / thinning,
           passed_s = (double)(now_ns - EXCHANGE(pacer->checked_ns, now_ns)) / NS_PER_S;
    double allowance = pacer->allowance * correction(&pacer->wakeups, totals->sampled_wakeups, per_s, passed_s);
    double long_wait_ns = pacer->long_wait_ns / correction(&pacer->waits, totals->sampled_waits, per_s, passed_s);
    pacer->allowance = MINIMUM(MAXIMUM(allowance, LEAST_ALLOWANCE), MOST_ALLOWANCE);
    pacer->long_wait_ns = MINIMUM(MAXIMUM(long_wait_ns, (double)NS_PER_S / pacer->frequency_hz), (double)NS_PER_S);
}

/* A thread that is too busy to have every wakeup sampled needs no more stacks than a busy CPU does. */
void pacer_steer(const Pacer *pacer, SchedControl *control)
{
    control->allowance = (uint32_t)(pacer->allowance * ALLOWANCE_UNIT);
    control->busy_allowance = MINIMUM(control->allowance, pacer->frequency_hz * ALLOWANCE_UNIT);
    control->long_wait_ns = (uint64_t)pacer->long_wait_ns;
}
