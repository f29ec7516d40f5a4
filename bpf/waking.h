/* What the sched_waking hook finds out about a wait and its end, whether or not every switch is watched. */
#pragma once

#include "bpf/timers.h"
#include "bpf/wait_kind.h"

/* A wait for a lock counts as long this many times sooner than others. */
#define LOCK_LONG_SOONER 16

/* Only what the waking task does itself can release a lock. The kernel's own threads only finish I/O. */
static __always_inline int waking_may_release_lock(const Waking *waking, struct task_struct *current)
{
    WaitKind kind = waking->key.wait_kind;
    if (waking->key.cause != CAUSE_TASK || current->flags & PF_KTHREAD)
        return 0;
    return kind == WAIT_ON_LOCK || kind == WAIT_ON_FUTEX || kind == WAIT_ON_DISK || kind == WAIT_ON_OTHER;
}

/*
 * Names the holder, and returns whether that is the current task. A lock that was held for long is handed down the line
 * of its waiters, so the blame is passed on with it, to those that had done most of their waiting by its release.
 */
static __always_inline int waking_find_holder(SchedThread *thread, struct task_struct *woken, const WakingPlan *plan)
{
    struct task_struct *current = bpf_get_current_task_btf();
    SystemCall call = task_system_call(woken);
    thread->futex = call.kind == CALL_FUTEX ? call.arguments[0] : 0;

    const SchedThread *waker = thread->futex && current->tgid == woken->tgid ? thread_find(current) : 0;
    __u64 middle_ns = plan->left_ns + (plan->now_ns - plan->left_ns) / 2;
    if (waker && waker->futex == thread->futex && waker->futex_released_ns > middle_ns && waker->waking.holder[0]) {
        __builtin_memcpy(thread->waking.holder, waker->waking.holder, SAMPLE_NAME_SIZE);
        thread->waking.holder_stack = waker->waking.holder_stack;
        thread->futex_released_ns = waker->futex_released_ns;
        return 0;
    }
    thread->futex_released_ns = plan->now_ns;
    __builtin_memcpy(thread->waking.holder, current->comm, SAMPLE_NAME_SIZE);
    return 1;
}

/*
 * A packet between two programs of this host is received inside the sender's system call. Any other packet lands on
 * whichever task is running, so the daemon checks that this one was sending on the woken thread's connection.
 */
static __always_inline void waking_find_peer(Waking *waking, __u64 now_ns)
{
    struct task_struct *current = bpf_get_current_task_btf();
    WaitKind kind = waking->key.wait_kind;
    if (kind != WAIT_ON_SOCKET && kind != WAIT_ON_PIPE && kind != WAIT_ON_POLL)
        return;
    if (waking->key.cause == CAUSE_SOFTIRQ)
        waking->ports = task_receiving_ports(current);
    SchedThread *peer = waking->key.cause == CAUSE_TASK || waking->ports ? thread_of(current) : 0;
    if (peer)
        waking->peer_thread = thread_stack_id(peer, current, now_ns);
}

/* Sends the waker's stack, and returns its id or 0. An interrupt's frames continue into the task that it landed on. */
static __always_inline __u64 waking_take_stack(const Waking *waking, void *context)
{
    return stack_take(context, SCRATCH_IRQS_OFF,
                      waking->key.cause == CAUSE_TASK ? SAMPLE_OF_WAKEUP : SAMPLE_OF_INTERRUPT, 0);
}

/* Fills in the thread's Waking, except for its key's thread and from_idle. `context` is the program's. */
static __always_inline void waking_note(SchedThread *thread, struct task_struct *woken, SchedCpu *cpu, void *context,
                                        const WakingPlan *plan)
{
    Waking *waking = &thread->waking;
    struct task_struct *current = bpf_get_current_task_btf();
    *waking = (Waking){0};
    const Mark *mark = cause_find(cpu, &waking->key, context, plan->now_ns);
    __u32 cause = waking->key.cause % CAUSE_COUNT;
    waking->key.wait_kind = sched.times_waits ? task_wait_kind(woken) : WAIT_ON_OTHER;

    int sees_current = !current->pid || thread_of(current);
    if (cause == CAUSE_TASK && sees_current)
        __builtin_memcpy(waking->key.waker, current->comm, SAMPLE_NAME_SIZE);
    else if (cause == CAUSE_TASK)
        __builtin_memcpy(waking->key.waker, "outside", 8);
    if (sched.is_recording) {
        waking->waker_tid = cause == CAUSE_TASK && sees_current ? task_number(current) : 0;
        waking->waker_cpu = bpf_get_smp_processor_id();
    }

    if (sched.counts_wakeups && plan->wakeups)
        waking->waker_weight = plan->wakeups * draw_weight(cpu, &thread->paces[cause], plan->now_ns);
    if (mark && cause == CAUSE_TIMER) {
        if (sched.counts_wakeups)
            waking_find_arming(waking, cpu, mark, woken);
        return;
    }
    if (!sees_current)
        return;

    /* The first waiter of a lock finds the holder for all that follow, even if its own wait has no stack. */
    int is_long_lock = waking->key.wait_kind == WAIT_ON_LOCK &&
                       plan->now_ns - plan->left_ns >= CONTROL(long_wait_ns) / LOCK_LONG_SOONER;
    int needs_blame =
        sched.times_waits && (plan->is_timed || is_long_lock || (waking->waker_weight && !switches_are_sampled()));
    int is_holder = needs_blame && waking_may_release_lock(waking, current) && waking_find_holder(thread, woken, plan);
    if (needs_blame)
        waking_find_peer(waking, plan->now_ns);
    if (!waking->waker_weight && !is_holder)
        return;

    __u64 stack = waking_take_stack(waking, context);
    waking->holder_stack = is_holder ? stack : waking->holder_stack;
    if (!waking->waker_weight) {
        __sync_fetch_and_add(&totals.sampled_waits, 1);
        return;
    }
    waking->waker_stack = stack;
    if (!stack) {
        waking->flags = WAIT_LOST_WAKER;
        count_loss(LOST_WAKEUP_RECORD);
    }
}
