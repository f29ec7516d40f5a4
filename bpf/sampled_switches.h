/*
 * The hooks of SWITCHES_SAMPLED. Only sched_waking runs all the time, and it works out each wait's length from the
 * thread's counters. It looks into every long wait, and into every wait of a thread that has few.
 *
 * A busy thread's short waits go into a pool, whose count and time the kernel's counters give. Now and then the hook
 * counts a part of the pool under the wait that it is looking at. From most wakings of a very busy thread it returns at
 * once. It then measures only the waits that follow a waking in one jiffy out of several, which is a fair sample of all
 * lengths.
 *
 * A waking cannot read the woken thread's stack. Most waits have theirs from looks, which find them by their length
 * (look.h). The briefest have theirs from slices: short times in which a second hook sees the threads block.
 */
#pragma once

#include "bpf/thread_totals.h"
#include "bpf/waking.h"

/* A wait is short below this. It is also how much of the pool's time is counted at once. */
#define SHORT_WAIT_NS 32000000

/* A thread is busy, and very busy, past so many short waits in a period, which is about an eighth of a second. */
#define SHORT_PERIOD_BITS 27
#define BUSY_SHORTS 16
#define VERY_BUSY_SHORTS 64

/* So many of its waits in each period take the pool's count. */
#define BUSY_DRAWS 8
#define VERY_BUSY_DRAWS 2

/* A prime, so that few timers keep step with it. */
#define WATCHED_JIFFY_ONE_IN 11

#define SKIPPED_WAKING_NS (HOOK_CALL_NS + 15)

/* Below this, a thread often moves while a look reads its stack. */
#define SLICE_WAIT_NS 1000000

#define IDLE_SHARE_WHOLE 65536
#define IDLE_SHARE_MEMORY 16

static __always_inline __u64 task_busy_ns(struct task_struct *task)
{
    return task->se.sum_exec_runtime + task->sched_info.run_delay;
}

/* All that runs for most wakings of a busy thread. It reads no clock, which would double the hook's cost. */
static __always_inline int waking_is_skipped(struct task_struct *woken)
{
    SchedThread *thread = thread_slot(woken);
    if (thread->task != (__u64)woken)
        thread = switches_are_sampled() ? thread_find(woken) : 0;
    __u64 jiffy = bpf_jiffies64();
    if (!thread || jiffy >= thread->skipped_until)
        return 0;
    thread->skipped_jiffy = jiffy;
    thread->skipped_busy_ns = task_busy_ns(woken);
    return 1;
}

/* The length of the wait since the last skipped waking, to within a jiffy; 0 if it is short. */
static __always_inline __u64 thread_guess_long_wait(const SchedThread *thread, struct task_struct *woken, __u64 jiffy)
{
    __u64 passed_ns = (jiffy - thread->skipped_jiffy) * sched.jiffy_ns;
    __u64 busy_ns = task_busy_ns(woken) - thread->skipped_busy_ns;
    return passed_ns >= busy_ns + SHORT_WAIT_NS ? passed_ns - busy_ns : 0;
}

/* Counts some more, and returns how many it has in a period. */
static __always_inline __u32 thread_count_shorts(SchedThread *thread, __u32 count, __u64 now_ns)
{
    __u32 period = (__u32)(now_ns >> SHORT_PERIOD_BITS);
    if (period != thread->short_period) {
        thread->shorts_before = period == thread->short_period + 1 ? thread->shorts : 0;
        thread->short_period = period;
        thread->shorts = 0;
    }
    thread->shorts += count;
    return thread->shorts > thread->shorts_before ? thread->shorts : thread->shorts_before;
}

/* The time for which it has been blocked since its last waking that was not skipped, less what has been told of. */
static __always_inline __u64 thread_take_blocked(SchedThread *thread, __u64 left_ns, __u64 now_ns)
{
    __u64 told_ns = thread->since_ns;
    if (now_ns - left_ns >= CONTROL(long_wait_ns)) /* a task scan may be telling of it */
        told_ns = __sync_lock_test_and_set(&thread->since_ns, now_ns);
    else
        thread->since_ns = now_ns;
    __u64 since_ns = told_ns > left_ns ? told_ns : left_ns;
    return since_ns < now_ns ? now_ns - since_ns : 0;
}

/*
 * A measured wait takes the pool's time with a chance that follows its length. Where only some are measured, they do
 * not add up to the pool, so each draw also takes a part of what is left over.
 */
static __always_inline void wait_draw_from_pool(SampledWait *wait, SchedThread *thread, struct task_struct *woken,
                                                SchedCpu *cpu, __u32 shorts)
{
    __u32 weight = thread->next_weight;
    thread->measured_ns += wait->length_ns * weight;
    __u64 due_ns = thread->measured_ns - thread->measured_ns % SHORT_WAIT_NS,
          left_ns = thread->pool_ns - thread->told.pool_ns;
    thread->measured_ns -= due_ns;
    if (due_ns)
        wait->pool_ns =
            take_gain(&thread->told.pool_ns, thread->pool_ns, due_ns + (left_ns > due_ns ? (left_ns - due_ns) / 4 : 0));
    if (roll_one_in(cpu, shorts / (weight > 1 ? weight * VERY_BUSY_DRAWS : BUSY_DRAWS)))
        wait->wakeups = thread_take_wakeups(thread, woken, ALL_OF_IT);
}

/* Decides about its next waits, before anything is known of them. */
static __always_inline void thread_plan_skipping(SchedThread *thread, __u32 shorts, __u64 jiffy)
{
    __u64 phase = jiffy % WATCHED_JIFFY_ONE_IN;
    thread->skipped_until = thread->skipped_jiffy = 0;
    if (shorts <= VERY_BUSY_SHORTS)
        thread->next_weight = 1;
    else if (phase == 0)
        thread->next_weight = WATCHED_JIFFY_ONE_IN;
    else {
        thread->next_weight = 0;
        thread->skipped_until = jiffy - phase + WATCHED_JIFFY_ONE_IN;
    }
}

/* Returns whether the waking is to be looked into. */
static __always_inline int sampled_switches_plan(SchedThread *thread, struct task_struct *woken, SchedCpu *cpu,
                                                 WakingPlan *plan, SampledWait *wait)
{
    __u32 waits = (__u32)woken->nvcsw - thread->woken_blockings;
    if (!waits)
        return 0;
    __u64 now_ns = plan->now_ns, jiffy = bpf_jiffies64(), left_ns = thread_left_ns(thread, woken, now_ns);
    __u64 blocked_ns = thread_take_blocked(thread, left_ns, now_ns);
    wait->length_ns = now_ns - left_ns;
    if (thread->skipped_jiffy) {
        __u64 guess_ns = thread_guess_long_wait(thread, woken, jiffy);
        wait->length_ns = guess_ns < wait->length_ns ? guess_ns : wait->length_ns;
        cpu->cost.spent_ns += (__u64)(waits - 1) * SKIPPED_WAKING_NS;
    }
    wait->has_stack = thread_has_sleeper_stack(thread, task_switches(woken));
    thread_note_waking(thread, woken, now_ns);

    int is_long = wait->length_ns >= SHORT_WAIT_NS;
    __u32 shorts = thread_count_shorts(thread, waits - is_long, now_ns);
    int stands_alone = is_long || wait->has_stack || (shorts <= BUSY_SHORTS && waits == 1);
    __u64 own_ns = !stands_alone ? 0 : wait->length_ns < blocked_ns ? wait->length_ns : blocked_ns;
    thread->pool_ns += blocked_ns - own_ns;
    if (stands_alone)
        wait->wakeups = thread_take_wakeups(thread, woken, 1);
    else if (thread->next_weight)
        wait_draw_from_pool(wait, thread, woken, cpu, shorts);
    thread_plan_skipping(thread, shorts, jiffy);

    wait->since_ns = now_ns - own_ns;
    plan->left_ns = now_ns - wait->length_ns;
    plan->wakeups = (__u32)wait->wakeups;
    plan->is_timed = wait->has_stack;
    return stands_alone || wait->wakeups || wait->pool_ns;
}

/* For a thread that has ended at that time. */
static __always_inline void thread_pool_skipped_waits(SchedThread *thread, struct task_struct *task, __u64 ended_ns)
{
    if (thread->skipped_jiffy)
        thread->pool_ns += thread_take_blocked(thread, thread_left_ns(thread, task, ended_ns), ended_ns);
}

/* By what slices have seen of the thread. Until they have, by whether its last CPU is idle, which it would prefer. */
static __always_inline int thread_guess_from_idle(const SchedThread *thread, struct task_struct *task, SchedCpu *cpu)
{
    if (thread->arrivals_seen)
        return roll_dice(cpu) >> 48 < thread->idle_share;
    struct rq *queue = task_run_queue(task);
    return queue && !BPF_CORE_READ(queue, curr, pid);
}

/* Each way of taking stacks stands for the waits that it finds best. A stack of the other kind stands for itself. */
static __always_inline void wait_weigh_sleeper(WaitRecord *wait, const SleeperStack *sleeper, __u64 length_ns)
{
    /* A slice takes its stack as the wait begins, and a look on average in the middle. */
    if (!length_ns)
        length_ns = (wait->ready_ns - sleeper->taken_ns) * (sleeper->slice_weight ? 1 : 2) + 1;
    __u64 weight_ns = length_ns < SLICE_WAIT_NS ? length_ns * sleeper->slice_weight : sleeper->look_weight_ns;
    __u64 others_ns = weight_ns > length_ns ? weight_ns - length_ns : 0;
    wait->stack = sleeper->id;
    wait->weight = 1 + (__u32)(others_ns / length_ns);
    wait->blocked_weight_ns = wait->ready_ns - wait->since_ns + others_ns;
}

/* Returns whether there was room for the record, which counts for one wakeup if there are any. */
static __always_inline int sampled_wait_send(const SchedThread *thread, const WakingPlan *plan,
                                             const SampledWait *sampled)
{
    WaitRecord *wait = thread->waking.key.thread ? wait_reserve(SMALL_PARTS, plan->now_ns) : 0;
    if (!wait)
        return 0;
    wait->waking = thread->waking;
    wait->waking.flags |= WAIT_WOKEN;
    wait->since_ns = sampled->since_ns;
    wait->count = sampled->wakeups > 0;
    if (sampled->has_stack)
        wait_weigh_sleeper(wait, &thread->sleeper, sampled->length_ns);
    wait->waking.timer_weight = wait->weight;
    wait_submit(wait);
    return 1;
}

static __always_inline void sampled_switches_tell(SchedThread *thread, struct task_struct *woken, SchedCpu *cpu,
                                                  const WakingPlan *plan, const SampledWait *wait)
{
    Waking *waking = &thread->waking;
    waking->key.thread = thread_stack_id(thread, woken, plan->now_ns);
    waking->key.from_idle = (__u8)thread_guess_from_idle(thread, woken, cpu);
    if (wait->pool_ns || !thread->usual_key.waker[0] ||
        (thread->shorts <= BUSY_SHORTS && wait->length_ns < SHORT_WAIT_NS))
        thread->usual_key = waking->key;

    int has_stacks = wait->has_stack || (waking->waker_weight && waking->key.cause != CAUSE_TIMER);
    if (has_stacks && sampled_wait_send(thread, plan, wait))
        thread_count_wakeups(thread, wait->wakeups - (wait->wakeups > 0), wait->pool_ns);
    else
        thread_count_wakeups(thread, wait->wakeups, wait->pool_ns + plan->now_ns - wait->since_ns);
}

static __always_inline void slice_note_arrival(SchedThread *thread, int from_idle)
{
    __u32 seen = thread->arrivals_seen < IDLE_SHARE_MEMORY ? thread->arrivals_seen + 1 : IDLE_SHARE_MEMORY;
    thread->idle_share = (thread->idle_share * (seen - 1) + (from_idle ? IDLE_SHARE_WHOLE : 0)) / seen;
    thread->arrivals_seen = seen;
}

static __always_inline void slice_note_blocking(SchedThread *thread, struct task_struct *task, SchedCpu *cpu,
                                                void *context, __u64 now_ns)
{
    __u32 weight = draw_weight(cpu, &thread->slice_pace, now_ns);
    __u64 stack = weight ? stack_take(context, SCRATCH_IRQS_OFF, SAMPLE_OF_BLOCKING, 0) : 0;
    if (!stack)
        return;
    if (sched.times_waits)
        task_tell_target(task, TASK_IS_CURRENT, stack);
    thread->sleeper =
        (SleeperStack){stack, task_switches(task), now_ns, .slice_weight = weight * CONTROL(slice_weight)};
    thread->skipped_until = 0;
}

SEC("tp_btf/sched_switch")
int on_switch_in_slice(__u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    SchedCpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    __u64 began_ns = hook_begin(cpu);
    __u64 now_ns = bpf_ktime_get_ns();
    if (now_ns >= CONTROL(slice_until_ns) || !switches_are_sampled())
        return hook_end(cpu, began_ns);

    SchedThread *thread = thread_of(next);
    if (thread && thread->woken_switches == (__u32)task_switches(next))
        slice_note_arrival(thread, !previous->pid);

    int blocks = !(__u8)arguments[0] && previous->__state && !(previous->__state & TASK_DEAD);
    thread = blocks ? thread_of(previous) : 0;
    if (thread)
        slice_note_blocking(thread, previous, cpu, arguments, now_ns);
    return hook_end(cpu, began_ns);
}
