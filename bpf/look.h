/*
 * A look: the daemon runs this over all tasks, on a thread of its own, for the stacks of those that are off the CPU.
 * One comes before each task scan, for the waits that go on. While switches are sampled, others come at random
 * instants, and each stands for the time from one to the next. A wait's stack is read once, however long it lasts.
 */
#pragma once

#include "bpf/mappings.h"
#include "bpf/task_scan.h"

typedef struct SleeperPages {
    __u64 present;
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

#define LOOK_CALL_READER(kind, prefix, name)                                                                           \
    if (runtime == (kind) && reader_begin(&reader, kind))                                                              \
        prefix##_walk(&reader, 1);

/* Here the readers are inlined, since Linux 6.1 lets no global function take a task. */
static __always_inline void look_add_tail(Scratch *scratch, struct task_struct *task)
{
    Reader reader = sample_reader(scratch, task);
    RuntimeKind runtime = readers_find(&scratch->record, &scratch->tail, task);
    EACH_RUNTIME_READER(LOOK_CALL_READER)
}

/*
 * The end of the stack's mapping, or 0 unless it can be read without waiting for its process: nothing holds up the lock
 * on its mappings, and no file system is behind the pages.
 */
static __always_inline __u64 look_find_stack_end(const SampleRecord *record, struct task_struct *task)
{
    if (mappings_are_locked(task->mm))
        return 0;
    struct vm_area_struct *mapping = mapping_at(task->mm, record->state.registers[ARCH_SP]);
    return !mapping || BPF_CORE_READ(mapping, vm_file) ? 0 : BPF_CORE_READ(mapping, vm_end);
}

/* Returns the stack id, or 0 if the stack cannot be read now, or the task has moved meanwhile. */
static __always_inline __u64 look_take_stack(struct task_struct *task, __u64 switches)
{
    SleeperPages *copy = bpf_map_lookup_elem(&sleeper_pages, &(__u32){0});
    Scratch *scratch = copy ? sample_begin(SCRATCH_LOOK, SAMPLE_OF_SLEEPER, bpf_ktime_get_ns()) : 0;
    if (!scratch)
        return 0;
    SampleRecord *record = &scratch->record;
    sample_add_kernel(scratch, bpf_get_task_stack(task, scratch->kernel, sizeof scratch->kernel, 0));
    sample_add_identity(scratch, task);
    sample_read_user(record, &scratch->registers, task);
    if (record->flags & SAMPLE_USER) {
        __u64 end = look_find_stack_end(record, task);
        if (!end) {
            sample_drop(scratch);
            return 0;
        }
        look_add_tail(scratch, task);
        sample_plan_copy(record, task);
        __u64 pages = (end - record->stack_address) / SAMPLE_PAGE_SIZE;
        record->page_count = pages < record->page_count ? (__u16)pages : record->page_count;
    }

    copy->present = 0;
    for (__u32 page = 0; page < SAMPLE_MAX_PAGES && page < record->page_count; page++)
        copy->present |= (__u64)!bpf_copy_from_user_task(copy->pages[page], SAMPLE_PAGE_SIZE,
                                                         sample_page_address(record, page), task, 0)
                         << page;
    if (!task_is_parked(task, switches)) {
        sample_drop(scratch);
        return 0;
    }
    __u64 stack_id = new_stack_id();
    record->stack_id = stack_id;
    return sample_send(scratch, SCRATCH_LOOK) ? stack_id : 0;
}

/* The threads of a large process get their stacks by chance, so that it cannot use up everyone's. */
static __always_inline __u32 look_one_in(struct task_struct *task)
{
    __u32 crowd = task->pid == task->tgid ? 1 : (__u32)task->signal->live.counter, allowance = CONTROL(look_allowance);
    if (sched.is_recording || !crowd || !allowance)
        return 1;
    return (crowd * ALLOWANCE_UNIT + allowance - 1) / allowance;
}

static __always_inline void look_tell_runnable(SchedThread *thread, struct task_struct *task, __u64 weight_ns)
{
    __u64 now_ns = bpf_ktime_get_ns();
    __u32 number = task->thread_info.cpu;
    const SchedCpu *cpu = bpf_map_lookup_percpu_elem(&cpus, &(__u32){0}, number);
    int is_throttled = task_is_throttled(task);
    thread->was_throttled = is_throttled;
    __u64 rival = cpu && !is_throttled ? cpu_rival_since(cpu, task, now_ns - TICK_RECENT_NS) : 0;
    /* The look has itself displaced this thread, so the stack counts only if the thread has no better one. */
    if (!rival && !is_throttled && number == bpf_get_smp_processor_id())
        weight_ns = 1;

    __u64 stack_id = thread_introduce(task, SCRATCH_LOOK, now_ns, now_ns);
    WaitRecord *wait = stack_id ? wait_reserve(SMALL_PARTS, now_ns) : 0;
    if (!wait)
        return;
    wait->waking.key.thread = stack_id;
    wait->waking.flags = WAIT_GOES_ON | (is_throttled ? WAIT_THROTTLED : 0);
    wait->stack = thread->sleeper.id;
    wait->runnable_weight_ns = weight_ns;
    wait->rival_thread = rival;
    wait_submit(wait);
}

static __always_inline int look_wants(const SchedThread *thread, struct task_struct *task)
{
    if (task->__state && task_is_idle_in_kernel(task) && !sched.is_recording)
        return 0;
    if (!CONTROL(look_weight_ns))
        return sched.times_waits && thread_has_long_wait(thread, task, bpf_ktime_get_ns());
    return task->__state || sched.times_waits;
}

SEC("iter.s/task")
int look(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    SchedThread *thread = task && !(task->__state & (TASK_DEAD | TASK_NEW)) ? thread_of(task) : 0;
    if (!thread)
        return ITERATOR_NEXT;
    __u64 switches = task_switches(task), weight_ns = CONTROL(look_weight_ns);
    int is_runnable = !task->__state, has_stack = thread_has_sleeper_stack(thread, switches);
    if ((has_stack && !is_runnable) || !task_is_parked(task, switches) || !look_wants(thread, task))
        return ITERATOR_NEXT;

    __u32 one_in = has_stack ? 1 : look_one_in(task);
    if (one_in > 1 && bpf_get_prandom_u32() % one_in)
        return ITERATOR_NEXT;
    if (ring_is_past(TASK_SCAN_PARTS)) {
        ring_wake_daemon();
        return ITERATOR_AGAIN;
    }
    weight_ns *= one_in;
    if (!has_stack) {
        __u64 stack = look_take_stack(task, switches);
        if (!stack)
            return ITERATOR_NEXT;
        __sync_fetch_and_add(&totals.sampled_sleepers, 1);
        if (!is_runnable && sched.times_waits)
            task_tell_target(task, TASK_IS_ASLEEP, stack);
        thread->sleeper.id = stack;
        thread->sleeper.look_weight_ns = weight_ns;
        thread->sleeper.slice_weight = 0;
        thread->sleeper.taken_ns = bpf_ktime_get_ns();
        barrier(); /* a waking takes the rest for valid once this is */
        thread->sleeper.switches = switches;
        thread->skipped_until = 0;
    }
    if (is_runnable && weight_ns)
        look_tell_runnable(thread, task, weight_ns);
    return ITERATOR_NEXT;
}
