/*
 * Why a runnable thread is not running: a rival has its CPU, or its cgroup has used up its limit.
 *
 * The rival is whoever ran when a timer last expired on that CPU, which on a busy one is at least once in each of the
 * scheduler's ticks. That picks rivals by their share of the time. The task just before the thread would mostly be one
 * that ran for only a moment.
 */
#pragma once

#include "bpf/cpu_state.h"

/* Two of the slowest ticks. */
#define TICK_RECENT_NS 20000000

/* The scheduler has two clocks, and the one for run times stands still while the CPU is taken away. */
static __always_inline void cpu_measure_hidden_time(SchedCpu *cpu, struct task_struct *task)
{
    Tick *tick = &cpu->tick;
    struct rq *queue = task_run_queue(task);
    if (!queue)
        return;
    __u64 clock_ns = queue->clock, task_clock_ns = queue->clock_task;
    __u64 passed_ns = clock_ns - tick->clock_ns, running_ns = task_clock_ns - tick->task_clock_ns;
    if (tick->task == (__u64)task && tick->switches == task_switches(task) && running_ns <= passed_ns) {
        cpu->cost.running_ns += running_ns;
        cpu->cost.hidden_ns += passed_ns - running_ns;
    }
    tick->clock_ns = clock_ns;
    tick->task_clock_ns = task_clock_ns;
}

/* Of a task that has a CPU. 0 for the idle task. */
static __always_inline __u64 rival_stack_id(struct task_struct *task, __u64 now_ns)
{
    if (!task->pid || !sched.times_waits)
        return 0;
    SchedThread *thread = thread_of(task);
    return thread ? thread_stack_id(thread, task, now_ns) : THREAD_OUTSIDE_SCOPE;
}

static __always_inline void cpu_note_tick(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return;
    Tick *tick = &cpu->tick;
    if (!task->pid) {
        tick->thread = 0;
        return;
    }
    __u64 began_ns = hook_begin(cpu);
    cpu_measure_hidden_time(cpu, task);
    tick->time_ns = bpf_ktime_get_ns();
    tick->task = (__u64)task;
    tick->switches = task_switches(task);
    tick->thread = rival_stack_id(task, tick->time_ns);
    hook_end(cpu, began_ns);
}

/* Who kept a task from that CPU, if a tick has shown it since that time; otherwise 0. */
static __always_inline __u64 cpu_rival_since(const SchedCpu *cpu, struct task_struct *task, __u64 since_ns)
{
    return cpu->tick.time_ns >= since_ns && cpu->tick.task != (__u64)task ? cpu->tick.thread : 0;
}

/* The queue that a CPU limit applies to, or NULL. */
static __always_inline struct cfs_rq *task_limited_queue(struct task_struct *task)
{
    if (!bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count) || task->prio < FIRST_FAIR_PRIORITY)
        return 0;
    return task->se.cfs_rq;
}

static __always_inline int task_is_throttled(struct task_struct *task)
{
    struct cfs_rq *queue = task_limited_queue(task);
    return queue && queue->throttle_count > 0;
}

static __always_inline __u64 queue_throttled_ns(struct cfs_rq *queue)
{
    return bpf_core_field_exists(queue->throttled_clock_pelt_time) ? queue->throttled_clock_pelt_time : 0;
}

/* As a thread becomes runnable. */
static __always_inline void thread_enter_queue(SchedThread *thread, struct task_struct *task)
{
    struct cfs_rq *queue = sched.times_waits ? task_limited_queue(task) : 0;
    thread->queue = (__u64)queue;
    thread->was_throttled = queue && queue->throttle_count > 0;
    thread->queue_throttled_ns = queue ? queue_throttled_ns(queue) : 0;
}

/* As it gets the CPU. The kernel's clock of throttled time runs slower on a slower CPU, so a quarter is enough. */
static __always_inline int thread_was_throttled(const SchedThread *thread, struct task_struct *task, __u64 waited_ns)
{
    struct cfs_rq *queue = task_limited_queue(task);
    if (thread->was_throttled)
        return 1;
    return queue && thread->queue == (__u64)queue &&
           queue_throttled_ns(queue) - thread->queue_throttled_ns > waited_ns / 4;
}

/*
 * With sampled switches, as its totals are told: whether the queue that it had the last time has been throttled for
 * half of its waiting since. Looks may be too far apart to have seen that.
 */
static __always_inline int thread_take_throttling(SchedThread *thread, struct task_struct *task, __u64 waited_ns)
{
    struct cfs_rq *earlier = (struct cfs_rq *)thread->queue;
    int was_throttled = thread->was_throttled;
    if (earlier && bpf_core_field_exists(earlier->throttled_clock_pelt_time))
        was_throttled |= BPF_CORE_READ(earlier, throttled_clock_pelt_time) > thread->queue_throttled_ns + waited_ns / 2;
    thread_enter_queue(thread, task);
    thread->was_throttled = 0;
    return was_throttled;
}
