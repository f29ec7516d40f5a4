/*
 * A thread's exact totals. The kernel counts its run time, its time in the run queue and its waits anyway, so no hook
 * has to. Whoever tells the daemon of some of that takes it from the counter first, and so nothing counts twice.
 */
#pragma once

#include "bpf/run_queue.h"
#include "bpf/thread.h"

#define ALL_OF_IT (~0ull)

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, SCHED_MAX_COUNTS);
    __type(key, WakeupKey);
    __type(value, WakeupCount);
} counts SEC(".maps");

/* What a counter has gained since it was last told of, up to `most`. */
static __always_inline __u64 take_gain(__u64 *told, __u64 total, __u64 most)
{
    __u64 before = *(volatile __u64 *)told;
    if (total <= before)
        return 0;
    __u64 gain = total - before < most ? total - before : most;
    return __sync_val_compare_and_swap(told, before, before + gain) == before ? gain : 0;
}

/* For a hook that sees a wait end. */
static __always_inline __u64 thread_take_wakeups(SchedThread *thread, struct task_struct *task, __u64 most)
{
    return take_gain(&thread->told.wakeups, task->nvcsw, most);
}

/* Only the thread's own wakeups write to its entries. Returns whether there was room. */
static __always_inline int count_wakeups(const WakeupKey *key, __u64 wakeups, __u64 blocked_ns, __u64 until_ns)
{
    WakeupCount *count = bpf_map_lookup_elem(&counts, key);
    if (!count)
        return !bpf_map_update_elem(&counts, key, &(WakeupCount){wakeups, blocked_ns, until_ns}, BPF_NOEXIST);
    count->count += wakeups;
    count->blocked_ns += blocked_ns;
    return 1;
}

/* Counts them under its last waking. If that fails they go back to its totals, and lose only their cause. */
static __noinline void thread_count_wakeups(SchedThread *thread, __u64 wakeups, __u64 blocked_ns)
{
    const WakeupKey *key = &thread->waking.key;
    if ((!wakeups && !blocked_ns) || (key->thread && count_wakeups(key, wakeups, blocked_ns, thread->until_ns)))
        return;
    count_loss(key->thread ? LOST_WAKEUP_ENTRY : LOST_WAKEUP_RECORD);
    __sync_fetch_and_add(&thread->told.wakeups, -wakeups);
    thread->pool_ns += blocked_ns;
}

static __always_inline int thread_has_new_totals(const SchedThread *thread, struct task_struct *task)
{
    return task->se.sum_exec_runtime > thread->told.run_ns || task_queued_ns(task) > thread->told.queued_ns;
}

typedef enum TotalsMoment {
    WHILE_IT_RUNS,
    AS_IT_EXITS,
    WHILE_IT_IS_OFF, /* its latest wait has not ended in a wakeup, and after its last switch never will */
} TotalsMoment;

/* With a stack id of 0 it tells nothing, and leaves it all for the next time. */
static __noinline void thread_tell_totals(SchedThread *thread, struct task_struct *task, __u64 stack_id, __u64 now_ns,
                                          TotalsMoment moment)
{
    TotalsRecord *record = stack_id ? bpf_ringbuf_reserve(&ring, sizeof *record, 0) : 0;
    if (!record)
        return;
    ToldTotals *told = &thread->told;
    __u64 ended_waits = task->nvcsw - (moment == WHILE_IT_IS_OFF && task->nvcsw);
    record->header = (RecordHeader){sizeof *record, RECORD_TOTALS, now_ns};
    record->since_ns = told->time_ns;
    record->run_ns = take_gain(&told->run_ns, task->se.sum_exec_runtime, ALL_OF_IT);
    record->runnable_ns = take_gain(&told->queued_ns, task_queued_ns(task), ALL_OF_IT);
    record->key = thread->usual_key;
    record->key.thread = stack_id;
    record->wakeups = take_gain(&told->wakeups, ended_waits, ALL_OF_IT);
    record->blocked_ns = take_gain(&told->pool_ns, thread->pool_ns, ALL_OF_IT);
    record->flags = moment == AS_IT_EXITS ? TOTALS_OF_ENDING_THREAD : 0;
    if (switches_are_sampled() ? thread_take_throttling(thread, task, record->runnable_ns) : thread->was_throttled)
        record->flags |= TOTALS_OF_THROTTLED_THREAD;
    record->padding = 0;
    told->time_ns = now_ns;
    bpf_ringbuf_submit(record, ring_wakeup_flag(now_ns));
}

/* For a thread that has become another's: its totals so far belong to who it was, if that was told in this window. */
static __always_inline void thread_settle(SchedThread *thread, struct task_struct *task)
{
    __u64 now_ns = bpf_ktime_get_ns();
    if (now_ns < thread->until_ns)
        thread_tell_totals(thread, task, thread->stack_id, now_ns,
                           task_is_blocked(task) ? WHILE_IT_IS_OFF : WHILE_IT_RUNS);
}
