/*
 * The task scan: at the end of each window, the daemon runs this over all tasks, on a thread of its own. It tells what
 * no hook does: the threads' totals, and the waits and the runs that are still going on. It reads no process's memory,
 * and so nothing can block it.
 */
#pragma once

#include "bpf/run_queue.h"
#include "bpf/thread_totals.h"
#include "bpf/wait_kind.h"

/* Whether it has been off the CPU ever since its switch of that number. */
static __always_inline int task_is_parked(struct task_struct *task, __u64 switches)
{
    barrier();
    return !(task->__state & (TASK_DEAD | TASK_WAKING | TASK_NEW)) && !task_is_on_cpu(task) &&
           task_switches(task) == switches;
}

/* Whether it has been off the CPU for so long that its wait is told of before it ends. */
static __always_inline int thread_has_long_wait(const SchedThread *thread, struct task_struct *task, __u64 now_ns)
{
    if (!switches_are_sampled())
        return thread->left_ns + CONTROL(long_wait_ns) <= now_ns && task_is_parked(task, thread->switches);
    return task->__state && thread_has_blocked_since_waking(thread, task) &&
           task_is_parked(task, task_switches(task)) &&
           thread_left_ns(thread, task, now_ns) + CONTROL(long_wait_ns) <= now_ns;
}

/* When, between two times, a thread off the CPU stopped being blocked. The later time if it has not. */
static __always_inline __u64 task_scan_ready_ns(SchedThread *thread, struct task_struct *task, __u64 since_ns,
                                                __u64 now_ns)
{
    __u64 woken_ns = thread->woken_ns;
    if (switches_are_sampled())
        return now_ns;
    if (thread->state == STATE_RUNNABLE)
        return since_ns;
    if (task->__state || (!woken_ns && thread->state != STATE_UNKNOWN))
        return now_ns;
    if (woken_ns < since_ns)
        return since_ns;
    return woken_ns < now_ns ? woken_ns : now_ns;
}

static __always_inline void task_scan_blame_queue(WaitRecord *wait, struct task_struct *task)
{
    const SchedCpu *cpu = bpf_map_lookup_percpu_elem(&cpus, &(__u32){0}, task->thread_info.cpu);
    if (task_is_throttled(task))
        wait->waking.flags |= WAIT_THROTTLED;
    else if (cpu)
        wait->rival_thread = cpu_rival_since(cpu, task, wait->ready_ns);
}

/* The thread's next wakeup tells the rest of the wait, under the same stack id. */
static __always_inline void task_scan_tell_wait(SchedThread *thread, struct task_struct *task, __u64 stack_id,
                                                __u64 told_ns)
{
    __u64 now_ns = CONTROL(task_scan_ns);
    __u64 left_ns = switches_are_sampled() ? thread_left_ns(thread, task, now_ns) : 0;
    __u64 since_ns = told_ns > left_ns ? told_ns : left_ns;
    WaitKind kind = task->__state ? task_wait_kind(task) : thread->waking.key.wait_kind;
    WaitRecord *wait = wait_reserve(RING_PARTS, now_ns);
    if (!wait)
        return;
    wait->waking.key.thread = stack_id;
    wait->waking.key.wait_kind = kind;
    wait->waking.flags = WAIT_GOES_ON;
    if (thread->state != STATE_RUNNABLE && thread->woken_ns)
        wait->waking.flags |= WAIT_TOLD_LATER;
    wait->since_ns = since_ns;
    wait->woken_ns = wait->ready_ns = task_scan_ready_ns(thread, task, since_ns, now_ns);
    if (thread_has_sleeper_stack(thread, task_switches(task))) {
        wait->stack = thread->sleeper.id;
        wait->blocked_weight_ns = wait->ready_ns - since_ns;
    }
    wait->runnable_weight_ns = sched.times_waits ? now_ns - wait->ready_ns : 0;
    if (wait->runnable_weight_ns)
        task_scan_blame_queue(wait, task);

    if (__sync_val_compare_and_swap(&thread->since_ns, told_ns, now_ns) == told_ns)
        wait_submit(wait);
    else
        bpf_ringbuf_discard(wait, BPF_RB_NO_WAKEUP);
}

SEC("iter/task")
int task_scan(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    SchedThread *thread = task && !(task->__state & TASK_NEW) ? thread_of(task) : 0;
    __u64 now_ns = CONTROL(task_scan_ns);
    if (!thread || !now_ns)
        return ITERATOR_NEXT;

    __u64 since_ns = *(volatile __u64 *)&thread->since_ns;
    int is_on_cpu = task_is_on_cpu(task), has_totals = thread_has_new_totals(thread, task);
    int is_running = sched.is_recording && since_ns < now_ns && is_on_cpu;
    int is_waiting = since_ns < now_ns && thread_has_long_wait(thread, task, now_ns);
    /* Most of the kernel's threads hardly ever run, and each would take room in every window. */
    int is_dormant = is_waiting && !has_totals && !sched.is_recording && task->__state && task_is_idle_in_kernel(task);
    /* Without hooks on the switches, this bounds the error of thread_left_ns. */
    int is_busy = switches_are_sampled() && since_ns < now_ns && !thread_has_blocked_since_waking(thread, task);
    if (is_dormant || is_busy)
        __sync_val_compare_and_swap(&thread->since_ns, since_ns, now_ns);
    if (!has_totals && thread->told.time_ns < now_ns)
        thread->told.time_ns = now_ns;
    if (is_dormant || (!has_totals && !is_running && !is_waiting))
        return ITERATOR_NEXT;

    __u64 stack_id =
        ring_is_past(TASK_SCAN_PARTS) ? 0 : thread_introduce(task, SCRATCH_TASK_SCAN, bpf_ktime_get_ns(), now_ns);
    if (!stack_id) {
        ring_wake_daemon();
        return ITERATOR_AGAIN;
    }
    if (has_totals)
        thread_tell_totals(thread, task, stack_id, now_ns, is_on_cpu ? WHILE_IT_RUNS : WHILE_IT_IS_OFF);
    if (is_running && __sync_val_compare_and_swap(&thread->since_ns, since_ns, now_ns) == since_ns)
        thread_tell_run(stack_id, since_ns, now_ns, task->thread_info.cpu);
    if (is_waiting)
        task_scan_tell_wait(thread, task, stack_id, since_ns);
    return ITERATOR_NEXT;
}
