/* What the scheduler's hooks remember of each thread in the scope, and how they name it and its stacks to the daemon.
 */
#pragma once

enum {
    SCRATCH_IRQS_OFF,
    SCRATCH_IRQS_ON,
    SCRATCH_TASK_SCAN,
    SCRATCH_LOOK, /* a look may be blocked for ever, and must not hold up task scans */
    SCRATCH_COUNT,
};

#define SAMPLE_READS_OTHER_TASKS

#include "bpf/draw.h"
#include "bpf/sample.h"
#include "bpf/sched_records.h"
#include "bpf/scope.h"

/* See RING_PARTS. The history leaves half of the ring to the cpu source. */
#define STACK_PARTS (sched.is_recording ? 12 : 8)
#define TASK_SCAN_PARTS (STACK_PARTS + 2)
#define SMALL_PARTS 15

#define THREAD_SLOTS 4096
#define RENAME_SLOTS 4096

#define CONTROL(member) (*(volatile __typeof__(control.member) *)&control.member)

const volatile SchedSettings sched = {0};
SchedControl control = {0};
SchedTotals totals __attribute__((aligned(64))) = {0};

typedef enum ThreadState {
    STATE_UNKNOWN, /* no switch of it has been seen yet */
    STATE_RUNNING,
    STATE_RUNNABLE,
    STATE_BLOCKED,
} ThreadState;

/* A stack that a look or a slice has taken. It holds until the thread has run again. */
typedef struct SleeperStack {
    __u64 id, switches, taken_ns;
    __u64 look_weight_ns; /* the waiting that it stands for, if a random look took it */
    __u32 slice_weight;   /* the waits that it stands for, if a slice took it */
} SleeperStack;

/* How much of each of a thread's counters the daemon has been told of. */
typedef struct ToldTotals {
    __u64 pool_ns, wakeups, run_ns, queued_ns, time_ns;
} ToldTotals;

typedef struct SchedThread {
    __u64 task; /* its address, in a slot that is taken */
    int pid;
    __u32 watch;
    __u64 cgroups;  /* the address of its set, when it was found to be in the scope */
    __u64 since_ns; /* its present state is told of up to here; a task scan moves this too */

    /* See waking_is_skipped. These are in the first cache line. */
    __u64 skipped_until;                  /* a jiffy */
    __u64 skipped_jiffy, skipped_busy_ns; /* as of the last skipped waking, or 0 */

    /* As of its last waking that was not skipped. See thread_left_ns. */
    __u64 blocked_clock_ns, woken_run_ns;
    __u32 woken_blockings, woken_switches;

    /* See sampled_switches.h. */
    __u64 pool_ns, measured_ns;
    __u32 short_period, shorts, shorts_before;
    __u32 next_weight; /* the waits that its next one stands for; 0 if that is not measured */
    SleeperStack sleeper;
    ToldTotals told;
    WakeupKey usual_key; /* for the waits that only its totals tell of */
    __u32 idle_share, arrivals_seen;

    /* See every_switch.h. */
    __u32 state;
    __u32 was_throttled;
    __u64 left_ns, switches; /* when it last left a CPU, and its number of switches then */
    __u64 woken_ns;          /* from its waking until it is on a CPU; otherwise 0 */
    __u64 blocked_weight_ns;
    __u64 queue, queue_throttled_ns;
    Strata blocked, runnable;

    Waking waking;                  /* the last one that was looked into */
    __u64 futex, futex_released_ns; /* the last that it waited on for long, and when the blamed holder let go */
    Pace paces[CAUSE_COUNT], slice_pace, timer_paces[2]; /* single timers, and periodic ones */

    __u64 stack_id, until_ns; /* a new one in each window, so that the daemon need not remember threads */
    __u32 renames;            /* of its process, as of its stack id */
    Pace rename_pace;
    __u64 ended_ns;
} __attribute__((aligned(64))) SchedThread;

/* A thread is here if the slot for its pid was free, which takes no call to find. */
static SchedThread thread_slots[THREAD_SLOTS];

/* The others. Not task storage: up to Linux 6.3, creating that under the scheduler's locks can wake kswapd, and so
 * deadlock. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, SCHED_MAX_THREADS);
    __type(key, __u64); /* the task's address */
    __type(value, SchedThread);
} threads SEC(".maps");

static const SchedThread no_thread = {0};

/* How often the processes that share a slot have changed their name, which is in all their threads' stack ids. */
static __u32 process_renames[RENAME_SLOTS];

static __always_inline __u32 *renames_of(struct task_struct *task)
{
    return &process_renames[(__u32)task->tgid % RENAME_SLOTS];
}

static __always_inline void count_loss(SchedLoss loss)
{
    losses_add(&totals.lost[loss], 1, bpf_ktime_get_ns());
}

static __always_inline __u64 new_stack_id(void)
{
    return __sync_fetch_and_add(&totals.stack_ids, 1) + 1;
}

static __always_inline __u64 task_switches(struct task_struct *task)
{
    return task->nvcsw + task->nivcsw;
}

static __always_inline int task_is_on_cpu(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) != 0;
}

static __always_inline int task_is_blocked(struct task_struct *task)
{
    return task->__state && task->nvcsw && !task_is_on_cpu(task);
}

/* The run queue of the CPU that a task is on, or last was. NULL in a kernel without CONFIG_FAIR_GROUP_SCHED. */
static __always_inline struct rq *task_run_queue(struct task_struct *task)
{
    return bpf_core_field_exists(task->se.cfs_rq) ? task->se.cfs_rq->rq : 0;
}

/* The time that a task has waited for a CPU. The kernel adds each wait only as it ends. */
static __always_inline __u64 task_queued_ns(struct task_struct *task)
{
    __u64 ended_ns = task->sched_info.run_delay, since_ns = task->sched_info.last_queued;
    struct rq *queue = since_ns && !task->__state ? task_run_queue(task) : 0;
    __u64 now_ns = queue ? queue->clock : 0;
    return ended_ns + (now_ns > since_ns ? now_ns - since_ns : 0);
}

static __always_inline int switches_are_sampled(void)
{
    return !sched.is_recording && CONTROL(mode) == SWITCHES_SAMPLED;
}

static __always_inline void thread_note_waking(SchedThread *thread, struct task_struct *task, __u64 now_ns)
{
    thread->woken_run_ns = task->se.sum_exec_runtime;
    thread->blocked_clock_ns = now_ns - thread->woken_run_ns - task->sched_info.run_delay;
    thread->woken_blockings = (__u32)task->nvcsw;
    thread->woken_switches = (__u32)task_switches(task);
}

static __always_inline int thread_has_blocked_since_waking(const SchedThread *thread, struct task_struct *task)
{
    return (__u32)task->nvcsw != thread->woken_blockings;
}

/*
 * When a blocked thread left its CPU, without a hook on that switch. From its waking until it blocks, a thread either
 * runs or waits for a CPU, and the kernel counts both. Only the hidden share of its time on the CPU is an estimate.
 */
static __always_inline __u64 thread_left_ns(const SchedThread *thread, struct task_struct *task, __u64 now_ns)
{
    __u64 run_ns = task->se.sum_exec_runtime;
    __u64 hidden_ns = (run_ns - thread->woken_run_ns) * CONTROL(hidden_share) >> HIDDEN_SHARE_BITS;
    __u64 left_ns = thread->blocked_clock_ns + run_ns + task->sched_info.run_delay + hidden_ns;
    return left_ns < now_ns ? left_ns : now_ns;
}

/* Nothing is known of its past, unless it has none. */
static __always_inline void thread_start_over(SchedThread *thread, struct task_struct *task)
{
    __u64 now_ns = bpf_ktime_get_ns(), run_ns = task->se.sum_exec_runtime;
    int is_blocked = task_is_blocked(task);
    thread_note_waking(thread, task, now_ns);
    thread->woken_blockings -= is_blocked;
    thread->since_ns = now_ns;
    thread->told = (ToldTotals){thread->pool_ns, task->nvcsw - is_blocked, run_ns, task_queued_ns(task), now_ns};
    thread->usual_key = (WakeupKey){0};
    thread->sleeper.id = 0;
    thread->shorts = thread->shorts_before = thread->arrivals_seen = 0;
    thread->futex = thread->woken_ns = thread->until_ns = 0;
    thread->rename_pace.count = 0;
    thread->ended_ns = 0;
    thread->pid = task->pid;
}

/* For when its switches may have gone unseen. */
static __always_inline void thread_watch_anew(SchedThread *thread, struct task_struct *task)
{
    __u64 now_ns = bpf_ktime_get_ns();
    if (thread->woken_ns > thread->since_ns && thread->state == STATE_BLOCKED) /* its arrival would have told this */
        thread->pool_ns += thread->woken_ns - thread->since_ns;
    thread->left_ns = task_is_blocked(task) ? thread_left_ns(thread, task, now_ns) : now_ns;
    if (thread->since_ns < thread->left_ns)
        thread->since_ns = thread->left_ns;
    thread->switches = task_switches(task);
    thread->state = STATE_UNKNOWN;
    thread->woken_ns = 0;
    thread->skipped_until = thread->skipped_jiffy = 0;
    thread->queue = 0;
    thread->was_throttled = 0;
    thread->watch = CONTROL(watch);
}

static __always_inline SchedThread *thread_slot(struct task_struct *task)
{
    return &thread_slots[(__u32)task->pid % THREAD_SLOTS];
}

static __always_inline void thread_free_slot(SchedThread *slot)
{
    slot->pid = 0;
    __sync_lock_test_and_set(&slot->task, 0);
}

static __always_inline void thread_forget(struct task_struct *task)
{
    SchedThread *slot = thread_slot(task);
    __u64 address = (__u64)task;
    if (slot->task == address)
        thread_free_slot(slot);
    if (!bpf_map_delete_elem(&threads, &address))
        __sync_fetch_and_add(&totals.threads, -1);
}

/* NULL unless it is known already. */
static __always_inline SchedThread *thread_find(struct task_struct *task)
{
    __u64 address = (__u64)task;
    SchedThread *slot = thread_slot(task);
    return slot->task == address ? slot : bpf_map_lookup_elem(&threads, &address);
}

static __always_inline SchedThread *thread_add(__u64 address, SchedThread *slot)
{
    __sync_val_compare_and_swap(&slot->task, 0, address);
    if (*(volatile __u64 *)&slot->task == address)
        return slot;
    if (!bpf_map_update_elem(&threads, &address, &no_thread, BPF_NOEXIST))
        __sync_fetch_and_add(&totals.threads, 1);
    return bpf_map_lookup_elem(&threads, &address);
}

static __always_inline int thread_is_current(const SchedThread *thread, struct task_struct *task)
{
    return thread->pid == task->pid && thread->watch == CONTROL(watch) && thread->cgroups == (__u64)task->cgroups;
}

static __always_inline void thread_settle(SchedThread *thread, struct task_struct *task);

static __noinline SchedThread *thread_meet(struct task_struct *task)
{
    SchedThread *thread = thread_find(task);
    if (thread && thread_is_current(thread, task))
        return thread;
    if (thread && thread->pid == task->pid && thread->cgroups != (__u64)task->cgroups)
        thread_settle(thread, task);
    if (!scope_contains(task)) {
        if (thread)
            thread_forget(task);
        return 0;
    }
    if (!thread && !(thread = thread_add((__u64)task, thread_slot(task)))) {
        count_loss(LOST_THREAD_ENTRY);
        return 0;
    }
    int is_new = thread->pid != task->pid;
    if (is_new)
        thread_start_over(thread, task);
    if (is_new || thread->watch != CONTROL(watch))
        thread_watch_anew(thread, task);
    thread->cgroups = (__u64)task->cgroups;
    thread->until_ns = 0;
    return thread;
}

/* NULL outside the scope, and for an idle task. */
static __always_inline SchedThread *thread_of(struct task_struct *task)
{
    if (!task->pid)
        return 0;
    SchedThread *slot = thread_slot(task);
    return slot->task == (__u64)task && thread_is_current(slot, task) ? slot : thread_meet(task);
}

/* Tells the daemon who a task is. Returns the stack id, or 0. */
static __noinline __u64 thread_introduce(struct task_struct *task, __u32 slot, __u64 now_ns, __u64 until_ns)
{
    Scratch *scratch = sample_begin(slot, SAMPLE_OF_THREAD, now_ns);
    if (!scratch)
        return 0;
    __u64 stack_id = scratch->record.stack_id = new_stack_id();
    scratch->record.until_ns = until_ns;
    sample_add_identity(scratch, task);
    int was_sent = sample_send(scratch, slot);
    outage_follow(&totals.outage, was_sent, now_ns);
    return was_sent ? stack_id : 0;
}

/* The stack id for this window, or 0. Only a hook may call this, on the thread's CPU or as it wakes the thread. */
static __noinline __u64 thread_stack_id(SchedThread *thread, struct task_struct *task, __u64 now_ns)
{
    __u32 renames = *renames_of(task);
    if (now_ns < thread->until_ns && thread->renames == renames)
        return thread->stack_id;
    thread->renames = renames;
    __u64 end_ns = CONTROL(window_end_ns);
    if (now_ns >= end_ns) /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the daemon fills in the settings */
        end_ns += ((now_ns - end_ns) / sched.window_ns + 1) * sched.window_ns;
    thread->stack_id = thread_introduce(task, SCRATCH_IRQS_OFF, now_ns, end_ns);
    thread->until_ns = thread->stack_id ? end_ns : 0;
    return thread->stack_id;
}

static __always_inline int thread_has_sleeper_stack(const SchedThread *thread, __u64 switches)
{
    return thread->sleeper.id && thread->sleeper.switches == switches;
}

static __always_inline void thread_tell_run(__u64 stack_id, __u64 since_ns, __u64 now_ns, __u32 cpu)
{
    RunRecord run = {{.time_ns = now_ns}, stack_id, since_ns, .cpu = cpu};
    if (since_ns < now_ns && (!stack_id || !ring_send(&run.header, RECORD_RUN, sizeof run, SMALL_PARTS)))
        count_loss(LOST_EVENT_RECORD);
}

/* A record of zeros on the ring, or NULL. It is too large for a program's stack. Nothing may sleep until it is sent. */
static __always_inline WaitRecord *wait_reserve(__u64 parts, __u64 now_ns)
{
    WaitRecord *wait = ring_is_past(parts) ? 0 : bpf_ringbuf_reserve(&ring, sizeof *wait, 0);
    if (wait)
        *wait = (WaitRecord){
            .header = {sizeof *wait, RECORD_WAIT, now_ns}, .woken_ns = now_ns, .since_ns = now_ns, .ready_ns = now_ns};
    return wait;
}

static __always_inline void wait_submit(WaitRecord *wait)
{
    bpf_ringbuf_submit(wait, ring_wakeup_flag(wait->header.time_ns));
}

/* Sends the current task's stacks, or for an interrupt the kernel's alone. Returns the stack id, or 0. */
static __always_inline __u64 stack_take(void *context, __u32 slot, SamplePurpose purpose, __u32 timer_slot)
{
    Scratch *scratch = ring_is_past(STACK_PARTS) ? 0 : sample_begin(slot, purpose, bpf_ktime_get_ns());
    if (!scratch)
        return 0;
    __u64 stack_id = scratch->record.stack_id = new_stack_id();
    scratch->record.timer_slot = (__u16)timer_slot;
    if (purpose == SAMPLE_OF_INTERRUPT)
        sample_add_kernel(scratch, bpf_get_stack(context, scratch->kernel, sizeof scratch->kernel, 0));
    else
        sample_add_current(scratch, context, 1);
    return sample_send(scratch, slot) ? stack_id : 0;
}
