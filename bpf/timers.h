/* Where the timers that wake threads were armed. */
#pragma once

#include "bpf/cause.h"

/* A timer that a thread in the scope has set. */
typedef struct Armed {
    __u64 timer, function;
    __u64 stack;
    __u32 weight; /* the armings that the stack stands for; 0 if this one was not sampled */
    __u32 watch;  /* the timer may have been set again while this hook was off */
} Armed;

static Armed armed_timers[TIMER_SLOTS] = {0};

/* Periodic timers live long, so the crowd of single ones must not take their slots. */
static __always_inline __u32 timer_slot(__u64 timer, int is_periodic)
{
    __u64 mixed = timer * 0x9e3779b97f4a7c15ull >> 32;
    __u64 slot = mixed % (TIMER_SLOTS / 2) + (is_periodic ? TIMER_SLOTS / 2 : 0);
    barrier_var(slot); /* the verifier of 6.1 loses the bounds of that sum */
    return slot % TIMER_SLOTS;
}

/* Timers that are set and cancelled never count, so the stack only waits here for an expiry to refer to it. */
SEC("tp_btf/hrtimer_start")
int on_timer_start(__u64 *arguments)
{
    struct task_struct *task = bpf_get_current_task_btf();
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    __u64 began_ns = hook_begin(cpu), timer = address_of(cpu, (void *)arguments[0]);
    SchedThread *thread =
        mark_depth(cpu) || task->flags & PF_KTHREAD || is_on_stack_of(cpu, timer, task) ? 0 : thread_of(task);
    __u64 interval_address, interval[2] = {0};
    if (!thread || !arch_is_setting_timer((void *)bpf_task_pt_regs(task), &interval_address))
        return hook_end(cpu, began_ns);

    if (interval_address)
        bpf_probe_read_user(interval, sizeof interval, (void *)interval_address);
    int is_periodic = interval[0] || interval[1];
    Armed *former = &armed_timers[timer_slot(timer, !is_periodic)];
    if (former->timer == timer)
        former->timer = 0;
    __u32 slot = timer_slot(timer, is_periodic);
    __u32 weight =
        draw_weight(cpu, is_periodic ? &thread->timer_paces[1] : &thread->timer_paces[0], bpf_ktime_get_ns());
    __u64 stack = weight ? stack_take(arguments, SCRATCH_IRQS_OFF, SAMPLE_OF_TIMER, slot) : 0;
    if (weight && !stack)
        count_loss(LOST_WAKEUP_RECORD);
    armed_timers[slot] =
        (Armed){timer, (__u64)((struct hrtimer *)arguments[0])->function, stack, stack ? weight : 0, CONTROL(watch)};
    return hook_end(cpu, began_ns);
}

static __always_inline int armed_is(const Armed *armed, const Mark *mark)
{
    return armed->timer == mark->object && armed->function == mark->function && armed->watch == CONTROL(watch);
}

/* A single timer is drawn when it is set. A periodic one is drawn at each expiry: one draw would never average out. */
static __always_inline void waking_find_arming(Waking *waking, SchedCpu *cpu, const Mark *mark,
                                               struct task_struct *woken)
{
    const Armed *single = &armed_timers[timer_slot(mark->object, 0)];
    const Armed *periodic = &armed_timers[timer_slot(mark->object, 1)];
    waking->timer_weight = waking->waker_weight;
    if (is_on_stack_of(cpu, mark->object, woken))
        waking->flags = WAIT_OWN_TIMER;
    else if (armed_is(periodic, mark)) {
        waking->timer_stack = periodic->stack;
        waking->flags = periodic->stack ? 0 : WAIT_BARE_TIMER;
    } else if (armed_is(single, mark)) {
        waking->timer_stack = single->stack;
        waking->timer_weight = single->weight;
    } else
        waking->flags = WAIT_UNSEEN_TIMER;
}
