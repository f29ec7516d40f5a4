/*
 * The hooks of SWITCHES_ALL. A waking notes its cause with the woken thread. The switch that brings that thread in
 * knows the rest, and either counts the wakeup in a map or, if it is sampled, sends a WaitRecord. The thread's own
 * stack can be read only once it runs, so such a record is held for the hook that follows the switch.
 */
#pragma once

#include "bpf/thread_totals.h"
#include "bpf/waking.h"

static __always_inline __u32 draw_random(void)
{
    return bpf_get_prandom_u32();
}

static __always_inline __u64 draw_wait_weight(Strata *strata, __u64 wait_ns)
{
    __u64 weight_ns = draw_wait(strata, wait_ns, CONTROL(long_wait_ns), draw_random);
    if (weight_ns)
        __sync_fetch_and_add(&totals.sampled_waits, 1);
    return weight_ns;
}

/* A waking may come before the switch that takes the thread out, or with no switch at all, which is then no wakeup. */
static __always_inline void every_switch_plan(SchedThread *thread, struct task_struct *woken, WakingPlan *plan)
{
    int is_off_cpu = thread->state == STATE_BLOCKED || thread->state == STATE_UNKNOWN;
    __u64 since_ns = thread->since_ns;
    __u64 blocked_ns = is_off_cpu && since_ns < plan->now_ns ? plan->now_ns - since_ns : 0;
    if (thread_has_blocked_since_waking(thread, woken))
        thread_note_waking(thread, woken, plan->now_ns);
    thread->woken_ns = plan->now_ns;
    thread->blocked_weight_ns = sched.times_waits ? draw_wait_weight(&thread->blocked, blocked_ns) : 0;
    thread_enter_queue(thread, woken);

    plan->left_ns = is_off_cpu && thread->left_ns < plan->now_ns ? thread->left_ns : plan->now_ns;
    plan->wakeups = 1;
    plan->is_timed = thread->blocked_weight_ns || thread_has_sleeper_stack(thread, thread->switches);
}

/* Sends the CPU's held record. If there is no room, its wakeup still counts. */
__noinline int wait_send(void)
{
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    WaitRecord *wait = &cpu->wait;
    if (!ring_send(&wait->header, RECORD_WAIT, sizeof *wait, SMALL_PARTS)) {
        if (sched.is_recording)
            count_loss(LOST_EVENT_RECORD);
        if (wait->blocked_weight_ns || wait->runnable_weight_ns)
            count_loss(LOST_WAIT_RECORD);
        if (wait->waking.flags & WAIT_WOKEN &&
            !count_wakeups(&wait->waking.key, wait->count, wait->ready_ns - wait->since_ns, cpu->wait_until_ns))
            count_loss(LOST_WAKEUP_ENTRY);
    }
    cpu->wait_until_ns = 0;
    return 0;
}

/* Returns how far the thread's last state had been told of. */
static __always_inline __u64 thread_change_state(SchedThread *thread, __u64 now_ns)
{
    __u64 since_ns = __sync_lock_test_and_set(&thread->since_ns, now_ns);
    return since_ns < now_ns ? since_ns : now_ns;
}

static __always_inline void thread_leave(SchedThread *thread, struct task_struct *task, __u32 state, __u64 now_ns)
{
    thread->switches = task_switches(task);
    thread->left_ns = now_ns;
    __u64 since_ns = thread_change_state(thread, now_ns);
    /* A kernel may keep the hooks from running, as some do while a protected task is the current one. */
    if (thread->state == STATE_BLOCKED || thread->state == STATE_RUNNABLE) {
        count_loss(LOST_HOOK_RUN);
        since_ns = now_ns;
    }
    thread->state = state ? STATE_BLOCKED : STATE_RUNNABLE;
    if (!state)
        thread_enter_queue(thread, task);
    if (sched.is_recording)
        thread_tell_run(thread_stack_id(thread, task, now_ns), since_ns, now_ns, bpf_get_smp_processor_id());
    if (state & TASK_DEAD)
        thread_tell_totals(thread, task, thread_stack_id(thread, task, now_ns), now_ns, WHILE_IT_IS_OFF);
}

/* A stack that is there for a reason which does not depend on the wait's length stands for only this wait. */
static __always_inline void wait_weigh(WaitRecord *wait, SchedThread *thread, int is_woken)
{
    __u64 blocked_ns = wait->ready_ns - wait->since_ns, runnable_ns = wait->header.time_ns - wait->ready_ns;
    if (wait->stack || wait->weight) {
        wait->blocked_weight_ns = blocked_ns;
        wait->runnable_weight_ns = runnable_ns;
        return;
    }
    wait->blocked_weight_ns = is_woken ? thread->blocked_weight_ns : draw_wait_weight(&thread->blocked, blocked_ns);
    wait->runnable_weight_ns = draw_wait_weight(&thread->runnable, runnable_ns);
}

static __always_inline void wait_blame_queue(WaitRecord *wait, SchedThread *thread, struct task_struct *task,
                                             struct task_struct *previous, const SchedCpu *cpu)
{
    __u64 now_ns = wait->header.time_ns;
    if (thread_was_throttled(thread, task, now_ns - wait->ready_ns))
        wait->waking.flags |= WAIT_THROTTLED;
    else
        wait->rival_thread = cpu_rival_since(cpu, task, wait->ready_ns) ?: rival_stack_id(previous, now_ns);
}

/* Sets the times of the CPU's record, and returns whether a waking ended the wait. */
static __always_inline int wait_begin(WaitRecord *wait, SchedThread *thread, __u64 now_ns)
{
    __u64 woken_ns = thread->state == STATE_RUNNABLE ? 0 : thread->woken_ns;
    __u64 since_ns = thread_change_state(thread, now_ns);
    __u64 ready_ns = woken_ns < since_ns ? since_ns : woken_ns;
    if (thread->state == STATE_BLOCKED && !woken_ns) {
        count_loss(LOST_HOOK_RUN);
        ready_ns = now_ns;
    }
    wait->header.time_ns = now_ns;
    wait->since_ns = since_ns;
    wait->ready_ns = ready_ns < now_ns ? ready_ns : now_ns;
    wait->woken_ns = woken_ns > thread->left_ns && woken_ns < wait->ready_ns ? woken_ns : wait->ready_ns;
    wait->stack = wait->blocked_weight_ns = wait->runnable_weight_ns = wait->rival_thread = 0;
    thread->state = STATE_RUNNING;
    thread->woken_ns = 0;
    return woken_ns != 0;
}

static __always_inline void thread_arrive(SchedThread *thread, struct task_struct *task, struct task_struct *previous,
                                          SchedCpu *cpu, __u64 now_ns)
{
    Waking *waking = &thread->waking;
    WaitRecord *wait = &cpu->wait;
    int is_woken = wait_begin(wait, thread, now_ns);
    __u64 blocked_ns = wait->ready_ns - wait->since_ns;
    wait->count = is_woken ? (__u16)thread_take_wakeups(thread, task, 1) : 0;
    wait->weight = is_woken ? waking->waker_weight : 0;
    if (sched.times_waits) {
        wait->stack = thread_has_sleeper_stack(thread, thread->switches) ? thread->sleeper.id : 0;
        wait_weigh(wait, thread, is_woken);
    }
    int needs_stack = wait->weight || wait->blocked_weight_ns || wait->runnable_weight_ns;
    int is_told = needs_stack || sched.is_recording || (is_woken ? waking->timer_weight : blocked_ns);
    if (!is_told && !is_woken)
        return;

    waking->key.thread = thread_stack_id(thread, task, now_ns);
    waking->key.from_idle = !previous->pid;
    if (is_woken)
        thread->usual_key = waking->key;
    if (is_woken && (!is_told || !waking->key.thread))
        return thread_count_wakeups(thread, wait->count, blocked_ns);
    if (!waking->key.thread)
        return count_loss(needs_stack ? LOST_WAIT_RECORD : LOST_EVENT_RECORD);

    if (is_woken) {
        wait->waking = *waking;
        wait->waking.flags |= WAIT_WOKEN;
    } else {
        __builtin_memset(&wait->waking, 0, sizeof wait->waking);
        wait->waking.key.thread = waking->key.thread;
    }
    if (wait->runnable_weight_ns)
        wait_blame_queue(wait, thread, task, previous, cpu);
    wait->cpu = (__u16)bpf_get_smp_processor_id();
    cpu->wait_until_ns = thread->until_ns ?: now_ns;
    if (!needs_stack || wait->stack || !CONTROL(has_resume_hook))
        wait_send();
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    __u64 began_ns = hook_begin(cpu), now_ns = 0;
    cpu->depth = 0;
    if (cpu->wait_until_ns)
        wait_send();
    if (switches_are_sampled())
        return hook_end(cpu, began_ns);

    SchedThread *thread = thread_of(previous);
    if (thread) {
        now_ns = bpf_ktime_get_ns();
        /* Some kernels report a sleep that a pending signal has called off. No waking follows it. */
        int stays_runnable = (__u8)arguments[0] || (!previous->__state && !thread->woken_ns);
        thread_leave(thread, previous, stays_runnable ? 0 : (__u32)arguments[3], now_ns);
    }
    thread = thread_of(next);
    if (thread)
        thread_arrive(thread, next, previous, cpu, now_ns ?: bpf_ktime_get_ns());
    return hook_end(cpu, began_ns);
}

static __always_inline int resume(void *context)
{
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    if (!cpu->wait_until_ns) {
        cpu->cost.spent_ns += HOOK_CALL_NS;
        return 0;
    }
    __u64 began_ns = hook_begin(cpu);
    WaitRecord *wait = &cpu->wait;
    wait->stack = stack_take(context, SCRATCH_IRQS_ON, SAMPLE_OF_WAKEUP, 0);
    if (!wait->stack)
        count_loss(wait->weight ? LOST_WAKEUP_RECORD : LOST_WAIT_RECORD);
    else if (wait->blocked_weight_ns)
        task_tell_target(bpf_get_current_task_btf(), TASK_IS_CURRENT, wait->stack);
    wait_send();
    return hook_end(cpu, began_ns);
}

/* One of these two is loaded. The tracepoint is in Linux 6.15 and later. */
SEC("raw_tp")
int on_resume(void *context)
{
    return resume(context);
}

SEC("kprobe")
int on_finish_switch(void *context)
{
    return resume(context);
}
