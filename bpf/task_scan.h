/*
 * The task scan: at the end of each window, the daemon runs this over all tasks, on a thread of its own. It tells what
 * no switch does: run time, and the waits and the slices that are still going on.
 */
#pragma once

#include "bpf/thread.h"

#define TASK_SCAN_NEXT 0
#define TASK_SCAN_AGAIN 1 /* the daemon's read fails with EAGAIN, and the next one starts with the same task */

typedef struct SleeperPages {
    __u32 present;
    __u8 pages[SAMPLE_MAX_PAGES][SAMPLE_PAGE_SIZE];
} SleeperPages;

/* Reading another task's memory may sleep, and nothing must sleep while it holds a place in the ring. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, SleeperPages);
} sleeper_pages SEC(".maps");

static __always_inline long sample_read_page(void *to, const SampleRecord *record, __u32 page)
{
    if (record->purpose != SAMPLE_OF_SLEEPER)
        return bpf_probe_read_user(to, SAMPLE_PAGE_SIZE, sample_page_address(record, page));
    SleeperPages *copy = bpf_map_lookup_elem(&sleeper_pages, &(__u32){0});
    return copy && copy->present >> page & 1 ? bpf_probe_read_kernel(to, SAMPLE_PAGE_SIZE, copy->pages[page]) : -1;
}

static __always_inline int task_is_on_cpu(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) != 0;
}

/* Whether it has been off the CPU ever since its switch of that number. */
static __always_inline int task_is_parked(struct task_struct *task, __u64 switches)
{
    barrier();
    return !(task->__state & (TASK_DEAD | TASK_WAKING | TASK_NEW)) && !task_is_on_cpu(task) &&
           task_switches(task) == switches;
}

#define TASK_SCAN_CALL_READER(kind, prefix, name)                                                                      \
    if (runtime == (kind) && reader_begin(&reader, kind))                                                              \
        prefix##_walk(&reader, 1);

/* Here the readers are inlined, since Linux 6.1 lets no global function take a task. */
static __always_inline void task_scan_add_tail(Scratch *scratch, struct task_struct *task)
{
    Reader reader = sample_reader(scratch, task);
    RuntimeKind runtime = readers_find(&scratch->record, &scratch->tail, task);
    EACH_RUNTIME_READER(TASK_SCAN_CALL_READER)
}

/* Returns the stack id, or 0 if the task has moved meanwhile. */
static __always_inline __u64 task_scan_take_stack(struct task_struct *task, __u64 switches)
{
    SleeperPages *copy = bpf_map_lookup_elem(&sleeper_pages, &(__u32){0});
    Scratch *scratch = copy ? sample_begin(SCRATCH_TASK_SCAN, SAMPLE_OF_SLEEPER, bpf_ktime_get_ns()) : 0;
    if (!scratch)
        return 0;
    SampleRecord *record = &scratch->record;
    sample_add_kernel(scratch, bpf_get_task_stack(task, scratch->kernel, sizeof scratch->kernel, 0));
    sample_add_identity(scratch, task);
    sample_read_user(record, &scratch->registers, task);
    if (record->flags & SAMPLE_USER) {
        sample_plan_copy(record, task);
        task_scan_add_tail(scratch, task);
    }

    copy->present = 0;
    for (__u32 page = 0; page < SAMPLE_MAX_PAGES && page < record->page_count; page++)
        copy->present |= (__u32)!bpf_copy_from_user_task(copy->pages[page], SAMPLE_PAGE_SIZE,
                                                         sample_page_address(record, page), task, 0)
                         << page;
    if (!task_is_parked(task, switches)) {
        sample_drop(scratch);
        return 0;
    }
    __u64 stack_id = new_stack_id();
    record->stack_id = stack_id;
    return sample_send(scratch, SCRATCH_TASK_SCAN) ? stack_id : 0;
}

/* When, between two times, a thread off the CPU stopped being blocked. The later time if it has not. */
static __always_inline __u64 task_scan_ready_ns(SchedThread *thread, struct task_struct *task, __u64 since_ns,
                                                __u64 now_ns)
{
    __u64 woken_ns = thread->wakeup.time_ns;
    if (thread->state == STATE_RUNNABLE)
        return since_ns;
    if (task->__state || (!woken_ns && thread->state != STATE_UNKNOWN))
        return now_ns;
    if (woken_ns < since_ns)
        return since_ns;
    return woken_ns < now_ns ? woken_ns : now_ns;
}

/* A wait's stack is read once. The thread's next switch tells the rest of the wait, under the same stack id. */
static __always_inline void task_scan_tell_wait(SchedThread *thread, struct task_struct *task, __u64 stack_id,
                                                __u64 since_ns)
{
    __u64 now_ns = CONTROL(task_scan_ns), switches = thread->switches;
    __u64 ready_ns = task_scan_ready_ns(thread, task, since_ns, now_ns);
    int is_woken = thread->state != STATE_RUNNABLE && thread->wakeup.time_ns;
    if (!thread->sleeper_stack || thread->sleeper_switches != switches) {
        thread->sleeper_stack = task_scan_take_stack(task, switches);
        thread->sleeper_switches = switches;
    }
    WaitRecord wait = {
        .header.time_ns = now_ns,
        .key.thread = stack_id,
        .left_ns = thread->left_ns,
        .woken_ns = ready_ns,
        .since_ns = since_ns,
        .ready_ns = ready_ns,
        .blocked_weight_ns = ready_ns - since_ns,
        .runnable_weight_ns = now_ns - ready_ns,
        .stack = thread->sleeper_stack,
        .flags = WAIT_GOES_ON | (is_woken ? WAIT_TOLD_LATER : 0),
    };
    if (wait.stack && __sync_val_compare_and_swap(&thread->since_ns, since_ns, now_ns) == since_ns &&
        !ring_send(&wait.header, RECORD_WAIT, sizeof wait, RING_PARTS))
        count_loss(LOST_WAIT_RECORD);
}

SEC("iter.s/task")
int task_scan(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    SchedThread *thread = task && !(task->__state & (TASK_DEAD | TASK_NEW)) ? thread_of(task) : 0;
    __u64 now_ns = CONTROL(task_scan_ns);
    if (!thread || !now_ns)
        return TASK_SCAN_NEXT;

    __u64 since_ns = *(volatile __u64 *)&thread->since_ns;
    int has_run = sched.counts_wakeups && task->se.sum_exec_runtime > thread->told_run_ns;
    int is_running = sched.is_recording && since_ns < now_ns && task_is_on_cpu(task);
    int is_waiting = sched.times_waits && since_ns < now_ns && now_ns - thread->left_ns >= CONTROL(long_wait_ns) &&
                     task_is_parked(task, thread->switches);
    if (!has_run && thread->told_ns < now_ns)
        thread->told_ns = now_ns;
    if (!has_run && !is_running && !is_waiting)
        return TASK_SCAN_NEXT;

    __u64 stack_id =
        ring_is_past(TASK_SCAN_PARTS) ? 0 : thread_introduce(task, SCRATCH_TASK_SCAN, bpf_ktime_get_ns(), now_ns);
    if (!stack_id) {
        ring_wake_daemon();
        return TASK_SCAN_AGAIN;
    }
    if (has_run)
        thread_tell_run_time(thread, task, stack_id, now_ns);
    if (is_running && __sync_val_compare_and_swap(&thread->since_ns, since_ns, now_ns) == since_ns)
        thread_tell_slice(stack_id, since_ns, now_ns, task->thread_info.cpu);
    if (is_waiting)
        task_scan_tell_wait(thread, task, stack_id, since_ns);
    return TASK_SCAN_NEXT;
}
