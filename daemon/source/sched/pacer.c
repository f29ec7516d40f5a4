#include "source/sched/pacer.h"

#include "base/clock.h"

/* As many as there are CPU samples, but on any machine enough for every wakeup of a few busy timers. */
#define LEAST_STACKS_PER_S 200

/* With sampled switches the machine is busy, and has nothing to spare. */
#define LEAST_SAMPLED_STACKS_PER_S 40

/* Wakeups a second, of one thread by one cause. */
#define MOST_ALLOWANCE 128.0
#define MOST_SAMPLED_ALLOWANCE 4.0
#define LEAST_ALLOWANCE (1.0 / ALLOWANCE_UNIT)

/* Threads of one process, in one look. */
#define MOST_LOOK_ALLOWANCE 256.0

#define CHECK_INTERVAL_NS (900 * NS_PER_MS)
#define STEEPEST_FALL 8
#define STEEPEST_RISE 2

/* Unused budget is saved for this long, so that a burst, as when a program starts, changes nothing. */
#define SAVING_S 10

static double stacks_per_s(const Pacer *pacer)
{
    uint32_t least = pacer->mode == SWITCHES_SAMPLED ? LEAST_SAMPLED_STACKS_PER_S : LEAST_STACKS_PER_S;
    return (double)MAXIMUM(pacer->frequency_hz * pacer->cpus, least) / pacer->thinning;
}

static double most_allowance(const Pacer *pacer)
{
    return pacer->mode == SWITCHES_SAMPLED ? MOST_SAMPLED_ALLOWANCE : MOST_ALLOWANCE;
}

Pacer pacer_begin(uint32_t frequency_hz, size_t cpus, uint64_t now_ns)
{
    Pacer pacer = {.frequency_hz = frequency_hz,
                   .cpus = (uint32_t)cpus,
                   .thinning = 1,
                   .allowance = MOST_ALLOWANCE,
                   .long_wait_ns = (double)NS_PER_S / frequency_hz,
                   .look_allowance = MOST_LOOK_ALLOWANCE,
                   .checked_ns = now_ns,
                   .looked_ns = now_ns};
    pacer.wakeups.credit = pacer.waits.credit = pacer.sleepers.credit = stacks_per_s(&pacer) * SAVING_S;
    return pacer;
}

void pacer_set_mode(Pacer *pacer, SwitchMode mode)
{
    pacer->mode = mode;
    if (mode == SWITCHES_ALL)
        pacer->allowance = MOST_ALLOWANCE; /* the machine is calm */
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
    pacer->thinning = thinning;
    double per_s = stacks_per_s(pacer), passed_s = (double)(now_ns - EXCHANGE(pacer->checked_ns, now_ns)) / NS_PER_S;
    double allowance = pacer->allowance * correction(&pacer->wakeups, totals->sampled_wakeups, per_s, passed_s);
    double long_wait_ns = pacer->long_wait_ns / correction(&pacer->waits, totals->sampled_waits, per_s, passed_s);
    pacer->allowance = MINIMUM(MAXIMUM(allowance, LEAST_ALLOWANCE), most_allowance(pacer));
    pacer->long_wait_ns = MINIMUM(MAXIMUM(long_wait_ns, (double)NS_PER_S / pacer->frequency_hz), (double)NS_PER_S);
}

void pacer_update_looks(Pacer *pacer, uint64_t now_ns, const SchedTotals *totals)
{
    double passed_s = (double)(now_ns - EXCHANGE(pacer->looked_ns, now_ns)) / NS_PER_S;
    double allowance =
        pacer->look_allowance * correction(&pacer->sleepers, totals->sampled_sleepers, stacks_per_s(pacer), passed_s);
    pacer->look_allowance = MINIMUM(MAXIMUM(allowance, LEAST_ALLOWANCE), MOST_LOOK_ALLOWANCE);
}

/* A thread that is too busy to have every wakeup sampled needs no more stacks than a busy CPU does. */
void pacer_steer(const Pacer *pacer, SchedControl *control)
{
    control->allowance = (uint32_t)(MINIMUM(pacer->allowance, most_allowance(pacer)) * ALLOWANCE_UNIT);
    control->look_allowance = (uint32_t)(pacer->look_allowance * ALLOWANCE_UNIT);
    control->busy_allowance = MINIMUM(control->allowance, pacer->frequency_hz * ALLOWANCE_UNIT);
    control->long_wait_ns = (uint64_t)pacer->long_wait_ns;
}
