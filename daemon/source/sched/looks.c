#include "source/sched/looks.h"

#include <assert.h>
#include <bpf/libbpf.h>

#include "base/chance.h"
#include "base/clock.h"

#include "sched.skel.h"

/* A query waits 5 s for the task scan that follows. */
#define OVERDUE_NS (3 * NS_PER_S)
#define STUCK_NS (10 * NS_PER_S)

/* Random looks come less often where there are many threads, so that they keep to this part of the budget. */
#define BUDGET_SHARE 0.1
#define LEAST_INTERVAL_NS (750 * NS_PER_MS)
#define MOST_INTERVAL_NS (10 * NS_PER_S)

static void on_look_done(void *context, int result, uint64_t cpu_ns);

static void set_timer(sd_event_source *timer, uint64_t after_ns)
{
    sd_event_source_set_time(timer, (clock_monotonic_ns() + after_ns) / NS_PER_US);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static bool begin_look(Looks *looks, LookState state)
{
    assert(looks->state == LOOK_NONE);
    looks->bpf->bss->control.look_weight_ns = state == LOOK_AT_RANDOM ? looks->interval_ns : 0;
    if (task_scan_start(looks->readers, bpf_link__fd(looks->bpf->links.look), on_look_done, looks, &looks->running) < 0)
        return false;
    looks->state = state;
    looks->began_ns = clock_monotonic_ns();
    return true;
}

static void release_scan(Looks *looks)
{
    sd_event_source_set_enabled(looks->deadline, SD_EVENT_OFF);
    if (EXCHANGE(looks->is_awaited, false))
        looks->ready(looks->context);
}

static void follow_random_look(Looks *looks, uint64_t cpu_ns)
{
    slices_take(&looks->slices, looks->interval_ns);
    double affordable_ns = (double)cpu_ns / (BUDGET_SHARE * looks->budget_cpus);
    double interval_ns = (3 * (double)looks->interval_ns + affordable_ns) / 4;
    looks->interval_ns = (uint64_t)MINIMUM(MAXIMUM(interval_ns, LEAST_INTERVAL_NS), MOST_INTERVAL_NS);
}

static void on_look_done(void *context, UNUSED int result, uint64_t cpu_ns)
{
    Looks *looks = context;
    LookState ended = EXCHANGE(looks->state, LOOK_NONE);
    looks->running = NULL;
    looks->cpu_ns += cpu_ns;
    if (ended == LOOK_AT_RANDOM || !looks->interval_ns) {
        pacer_update_looks(looks->pacer, clock_monotonic_ns(), &looks->bpf->bss->totals);
        pacer_steer(looks->pacer, &looks->bpf->bss->control);
    }
    if (ended == LOOK_AT_RANDOM && looks->interval_ns)
        follow_random_look(looks, cpu_ns);
    if (ended == LOOK_AT_RANDOM && looks->is_awaited && begin_look(looks, LOOK_FOR_SCAN))
        return;
    release_scan(looks);
}

static int on_deadline(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    release_scan(context);
    return 0;
}

/* The intervals are spread widely, so that no rhythm of a program can hide from them. */
static void plan_next(Looks *looks)
{
    set_timer(looks->next, (uint64_t)((double)looks->interval_ns * (0.25 + 1.5 * chance_draw())));
}

static int on_next(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    Looks *looks = context;
    if (looks->state == LOOK_NONE)
        begin_look(looks, LOOK_AT_RANDOM);
    plan_next(looks);
    return 0;
}

/* sd-event moves a timer with slack to a round time, where other programs' timers are too. */
static int add_timer(sd_event *loop, sd_event_source **ret, sd_event_time_handler_t handler, Looks *looks)
{
    int r = sd_event_add_time(loop, ret, CLOCK_MONOTONIC, UINT64_MAX, 1, handler, looks);
    if (r < 0)
        return r;
    return sd_event_source_set_enabled(*ret, SD_EVENT_OFF);
}

int looks_open(Looks *looks, sd_event *loop, const char *sysfs)
{
    looks->slices = (Slices){looks->bpf, looks->readers, sysfs, .link_fd = -1};
    int r = add_timer(loop, &looks->next, on_next, looks);
    if (r < 0)
        return r;
    return add_timer(loop, &looks->deadline, on_deadline, looks);
}

void looks_close(Looks *looks)
{
    looks_set_random(looks, 0);
    task_scan_cancel(TAKE(looks->running));
    looks->next = sd_event_source_disable_unref(looks->next);
    looks->deadline = sd_event_source_disable_unref(looks->deadline);
    looks->state = LOOK_NONE;
}

void looks_set_random(Looks *looks, double budget_cpus)
{
    bool is_on = budget_cpus > 0;
    looks->budget_cpus = budget_cpus;
    if (is_on == (looks->interval_ns > 0))
        return;
    looks->interval_ns = is_on ? LEAST_INTERVAL_NS : 0;
    if (is_on) {
        slices_begin(&looks->slices);
        plan_next(looks);
    } else {
        slices_end(&looks->slices);
        sd_event_source_set_enabled(looks->next, SD_EVENT_OFF);
    }
}

bool looks_prepare_scan(Looks *looks)
{
    assert(!looks->is_awaited);
    if (looks->state == LOOK_NONE)
        begin_look(looks, LOOK_FOR_SCAN);
    looks->is_awaited = looks->state != LOOK_NONE && clock_monotonic_ns() < looks->began_ns + OVERDUE_NS;
    if (looks->is_awaited)
        set_timer(looks->deadline, OVERDUE_NS);
    return looks->is_awaited;
}

bool looks_are_stuck(const Looks *looks, uint64_t now_ns)
{
    return looks->state != LOOK_NONE && now_ns > looks->began_ns + STUCK_NS;
}
