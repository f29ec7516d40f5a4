/* What the scheduler's hooks remember of each thread in the scope, and how they name it and its stacks to the daemon.
 */
#pragma once

enum {
    SCRATCH_IRQS_OFF,
    SCRATCH_IRQS_ON,
    SCRATCH_TASK_SCAN,
    SCRATCH_COUNT,
};

#define SAMPLE_READS_OTHER_TASKS

#include "bpf/draw.h"
#include "bpf/sample.h"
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

/* From its waking until its thread is on a CPU. */
typedef struct Wakeup {
    __u64 time_ns; /* 0 if there is none */
    WakeupKey key;
    __u32 weight, timer_weight; /* these and the rest as in a WaitRecord */
    __u32 flags;
    __u32 waker_tid, waker_cpu;
    __u64 waker_stack, timer_stack;
} Wakeup;

typedef enum ThreadState {
    STATE_UNKNOWN, /* no switch of it has been seen yet */
    STATE_RUNNING,
    STATE_RUNNABLE,
    STATE_BLOCKED,
} ThreadState;

typedef struct SchedThread {
    __u64 task; /* its address, in a slot that is taken */
    int pid;
    __u32 watch;
    __u64 cgroups;            /* the address of its set, when it was found to be in the scope */
    __u64 stack_id, until_ns; /* a new one in each window, so that the daemon need not remember threads */
    __u64 left_ns;            /* when it last left a CPU */
    __u64 since_ns;           /* its present state is told of up to here; a task scan moves this too */
    __u64 switches;           /* its number of them, as of the last one seen */
    __u32 state;
    __u32 renames; /* of its process, as of its stack id */
    Wakeup wakeup;
    Pace paces[CAUSE_COUNT], timer_paces[2]; /* single timers, and periodic ones */
    Strata blocked, runnable;
    __u64 sleeper_stack, sleeper_switches; /* a task scan's stack id, which holds until the thread has run again */
    __u64 told_run_ns, told_ns;            /* its run time as last told, and when */
} SchedThread;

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

/* Nothing is known of its past, unless it has none. */
static __always_inline void thread_start_over(SchedThread *thread, struct task_struct *task)
{
    __u64 run_ns = task->se.sum_exec_runtime;
    thread->left_ns = thread->since_ns = thread->told_ns = run_ns ? bpf_ktime_get_ns() : task->start_time;
    thread->told_run_ns = run_ns;
    thread->switches = task_switches(task);
    thread->state = STATE_UNKNOWN;
    thread->wakeup.time_ns = 0;
    thread->until_ns = 0;
    thread->sleeper_stack = thread->pid == task->pid ? thread->sleeper_stack : 0;
    thread->pid = task->pid;
    thread->watch = CONTROL(watch);
}

static __always_inline SchedThread *thread_slot(struct task_struct *task)
{
    return &thread_slots[(__u32)task->pid % THREAD_SLOTS];
}

/* A thread that execs takes its leader's pid. Its old slot then stays taken, which only sends others to the map. */
static __always_inline void thread_forget(struct task_struct *task)
{
    SchedThread *slot = thread_slot(task);
    __u64 address = (__u64)task;
    if (slot->task == address) {
        slot->pid = 0;
        __sync_lock_test_and_set(&slot->task, 0);
    }
    if (!bpf_map_delete_elem(&threads, &address))
        __sync_fetch_and_add(&totals.threads, -1);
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

static __noinline SchedThread *thread_meet(struct task_struct *task)
{
    __u64 address = (__u64)task;
    SchedThread *slot = thread_slot(task),
                *thread = slot->task == address ? slot : bpf_map_lookup_elem(&threads, &address);
    if (thread && thread_is_current(thread, task))
        return thread;
    if (!scope_contains(task)) {
        if (thread)
            thread_forget(task);
        return 0;
    }
    if (!thread && !(thread = thread_add(address, slot))) {
        count_loss(LOST_THREAD_ENTRY);
        return 0;
    }
    if (thread->pid != task->pid || thread->watch != CONTROL(watch))
        thread_start_over(thread, task);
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

/* The stack id for this window, or 0. Only a switch of the thread may call this. */
static __always_inline __u64 thread_stack_id(SchedThread *thread, struct task_struct *task, __u64 now_ns)
{
    __u32 renames = *renames_of(task);
    if (now_ns < thread->until_ns && thread->renames == renames)
        return thread->stack_id;
    thread->renames = renames;
    __u64 end_ns = CONTROL(window_end_ns);
    if (now_ns >= end_ns)
        end_ns += ((now_ns - end_ns) / sched.window_ns + 1) * sched.window_ns;
    thread->stack_id = thread_introduce(task, SCRATCH_IRQS_OFF, now_ns, end_ns);
    thread->until_ns = thread->stack_id ? end_ns : 0;
    return thread->stack_id;
}

/* Tells the run time since it was last told. The kernel counts that anyway, so a switch need not. */
static __always_inline void thread_tell_run_time(SchedThread *thread, struct task_struct *task, __u64 stack_id,
                                                 __u64 now_ns)
{
    __u64 before_ns = thread->told_run_ns, run_ns = task->se.sum_exec_runtime;
    if (!stack_id || run_ns <= before_ns ||
        __sync_val_compare_and_swap(&thread->told_run_ns, before_ns, run_ns) != before_ns)
        return;
    RunRecord run = {
        {.time_ns = now_ns}, .thread = stack_id, .since_ns = thread->told_ns, .run_ns = run_ns - before_ns};
    thread->told_ns = now_ns;
    if (!ring_send(&run.header, RECORD_RUN, sizeof run, RING_PARTS))
        count_loss(LOST_WAKEUP_RECORD);
}

static __always_inline void thread_tell_slice(__u64 stack_id, __u64 since_ns, __u64 now_ns, __u32 cpu)
{
    RunRecord run = {{.time_ns = now_ns}, stack_id, since_ns, now_ns - since_ns, .is_slice = 1, .cpu = cpu};
    if (since_ns < now_ns && (!stack_id || !ring_send(&run.header, RECORD_RUN, sizeof run, SMALL_PARTS)))
        count_loss(LOST_EVENT_RECORD);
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
