/*
 * Builds a SampleRecord and sends it on the ring. The program defines SCRATCH_COUNT. It may define SAMPLE_HAS_DETAIL,
 * and SAMPLE_READS_OTHER_TASKS with a sample_read_page of its own.
 */
#pragma once

#include "bpf/readers.h"
#include "bpf/walk.h"

#define SEEN_SLOTS 4096
#define URGENT_WAKEUP_INTERVAL_NS 10000000
#define SECOND_LOOK_MS 16

__u64 last_urgent_wakeup_ns = 0;
struct {
    __u32 mark, first_ms; /* the time is 0 after the second look */
} seen_programs[SEEN_SLOTS] = {0};

/* Programs that can interrupt each other need one each. */
typedef struct Scratch {
    SampleRecord record;
    __u64 kernel[SAMPLE_MAX_KERNEL_FRAMES];
    char cgroup[CGROUP_NAMES_ROOM];
    struct pt_regs registers;
    RuntimeTail tail;
    union {
        ReaderScratch reader; /* before the walk */
        Walk walk;
    };
#ifdef SAMPLE_HAS_DETAIL
    SampleDetail detail;
#endif
    __u32 slot, is_busy;
} Scratch;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCH_COUNT);
    __type(key, __u32);
    __type(value, Scratch);
} scratches SEC(".maps");

/* Copies a page of the record's stack; 0 on success. */
static __always_inline long sample_read_page(void *to, const SampleRecord *record, __u32 page);

static __always_inline void *sample_page_address(const SampleRecord *record, __u32 page)
{
    return (void *)(record->stack_address + (__u64)page * SAMPLE_PAGE_SIZE);
}

#ifndef SAMPLE_READS_OTHER_TASKS
static __always_inline long sample_read_page(void *to, const SampleRecord *record, __u32 page)
{
    return bpf_probe_read_user(to, SAMPLE_PAGE_SIZE, sample_page_address(record, page));
}
#endif

/* Reads the user registers, or sets the flag that says why there are none. */
static __always_inline void sample_read_user(SampleRecord *record, struct pt_regs *registers, struct task_struct *task)
{
    if (record->flags & (SAMPLE_KERNEL_THREAD | SAMPLE_EXIT | SAMPLE_EXEC))
        return;

    UnwindState *state = &record->state;
    bpf_probe_read_kernel(registers, sizeof *registers, (void *)bpf_task_pt_regs(task));
    arch_copy_registers(registers, state->registers);
    /* io_uring and vhost workers are threads of a program, but never run its code. */
    if (task->flags & PF_IO_WORKER || !state->registers[ARCH_PC])
        return;
    if (!record->pid || arch_is_compat_mode(registers)) {
        record->flags |= SAMPLE_FOREIGN;
        return;
    }

    record->flags |= SAMPLE_USER;
    state->stack_start = task->mm->start_stack;
    state->known = UNWIND_ALL_REGISTERS;
    /* A system call, like any call, may be the last instruction of its function. */
    state->interrupted = !(record->flags & SAMPLE_IN_KERNEL && arch_is_in_system_call(registers));
}

static __always_inline __u64 sample_most_pages(const SampleRecord *record)
{
    return record->flags & SAMPLE_DEEP_COPY ? SAMPLE_MAX_PAGES : SAMPLE_USUAL_PAGES;
}

/* Decides which pages of the stack to copy, from the frame in the record's state. */
static __always_inline void sample_plan_copy(SampleRecord *record, struct task_struct *task)
{
    __u64 sp = record->state.registers[ARCH_SP], reach = sample_most_pages(record) * SAMPLE_PAGE_SIZE - 1;
    record->stack_address = (sp - ARCH_RED_ZONE) & ~(__u64)(SAMPLE_PAGE_SIZE - 1);

    /* The main thread's frames end at stack_start, and a C library puts the others' just below their thread pointer. */
    __u64 ends[] = {record->state.stack_start, ARCH_THREAD_POINTER(task)};
    for (int i = 0; i < 2; i++)
        if (ends[i] >= sp && ends[i] - record->stack_address < reach)
            reach = ends[i] - record->stack_address;
    record->page_count = (__u16)(reach / SAMPLE_PAGE_SIZE) + 1;
}

static __always_inline Reader sample_reader(Scratch *scratch, struct task_struct *task)
{
    return (Reader){&scratch->record, &scratch->tail, &scratch->reader, task};
}

/* Each reader is a global function, which the verifier goes through once, and by itself. */
#define SAMPLE_DEFINE_READER(kind, prefix, name)                                                                       \
    __noinline int sample_read_##prefix(__u32 slot)                                                                    \
    {                                                                                                                  \
        Scratch *scratch = bpf_map_lookup_elem(&scratches, &slot);                                                     \
        if (!scratch)                                                                                                  \
            return 0;                                                                                                  \
        Reader reader = sample_reader(scratch, bpf_get_current_task_btf());                                            \
        if (reader_begin(&reader, kind))                                                                               \
            prefix##_walk(&reader, 0);                                                                                 \
        return 0;                                                                                                      \
    }

EACH_RUNTIME_READER(SAMPLE_DEFINE_READER)

#define SAMPLE_CALL_READER(kind, prefix, name)                                                                         \
    if (runtime == (kind))                                                                                             \
        sample_read_##prefix(slot);

/* Adds the tail of the current task, if its program has a reader. */
__noinline int sample_add_tail(__u32 slot)
{
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &slot);
    if (!scratch)
        return 0;
    RuntimeKind runtime = readers_find(&scratch->record, &scratch->tail, bpf_get_current_task_btf());
    EACH_RUNTIME_READER(SAMPLE_CALL_READER)
    return 0;
}

/* Walks the current task as far as the pool allows, and leaves the rest to a copy. */
static __always_inline void sample_unwind(Scratch *scratch, struct task_struct *task)
{
    SampleRecord *record = &scratch->record;
    Walk *walk = &scratch->walk;
    sample_add_tail(scratch->slot);
    sample_plan_copy(record, task);
    walk_stack(walk, record);
    record->walked_frames = (__u16)walk->count;
    record->flags |= (walk->is_whole ? SAMPLE_WALKED_WHOLE : 0) | (settings.copies_always ? SAMPLE_COPY_FROM_LEAF : 0);
    if (settings.copies_always || !walk->count)
        return;

    if (walk->is_whole || walk->count == UNWIND_MAX_FRAMES)
        record->page_count = 0;
    else if (record->page_count < sample_most_pages(record) && !walk->changed_stack)
        record->walked_frames = 0; /* its tables may be out of date, and one copy holds everything */
    else {
        record->state = walk->state;
        sample_plan_copy(record, task);
    }
}

/*
 * Two things wake the daemon before the ring fills. A new program may be gone soon, and its files with it; it gets a
 * second look once it is likely to have left the loader, which shows whether it is an interpreter.
 * And a stack that overflows its copy needs more tables in the pool, as may one that the walker could not finish, since
 * a copy holds only one of a thread's stacks. Each is said once for each state of the pool.
 */
static __always_inline __u64 sample_wakeup_flag(const SampleRecord *record)
{
    __u64 overflows = record->page_count == sample_most_pages(record);
    __u64 lack = 0;
    if (overflows)
        lack = 1;
    else if (record->pool_place && !(record->flags & SAMPLE_WALKED_WHOLE))
        lack = 2;
    __u64 program = record->process_start_ns + record->exec_id + ((__u64)record->pid << 40) + (lack << 32);
    __u64 mixed = program * 0x9e3779b97f4a7c15ull;
    __auto_type slot = &seen_programs[(mixed >> 52) % SEEN_SLOTS];
    __u32 mark = (__u32)(mixed >> 20) + (lack ? record->pool_place : 0), now_ms = (__u32)(record->header.time_ns >> 20);
    int is_new = slot->mark != mark;
    if (record->page_count && (is_new || (slot->first_ms && now_ms - slot->first_ms >= SECOND_LOOK_MS)) &&
        (overflows || record->header.time_ns - last_urgent_wakeup_ns >= URGENT_WAKEUP_INTERVAL_NS)) {
        slot->mark = mark;
        slot->first_ms = is_new && !lack && record->purpose == SAMPLE_OF_CPU ? now_ms : 0;
        last_urgent_wakeup_ns = record->header.time_ns;
        return BPF_RB_FORCE_WAKEUP;
    }
    return ring_wakeup_flag(record->header.time_ns);
}

/* A global function, so that the verifier goes through it once, and not once for each way here. */
__noinline int sample_write(__u32 slot)
{
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &slot);
    if (!scratch)
        return 0;
    SampleRecord *record = &scratch->record;
    __u64 kernel_bytes = record->kernel_frames * sizeof(__u64), cgroup_bytes = (record->cgroup_bytes + 7u) & ~7u;
    __u64 walked_bytes = record->walked_frames * sizeof(__u64), tail_bytes = record->runtime_frames * sizeof(__u64);
    barrier_var(tail_bytes);
    barrier_var(kernel_bytes);
    barrier_var(cgroup_bytes);
    barrier_var(walked_bytes);
    if (kernel_bytes > sizeof scratch->kernel || cgroup_bytes > SAMPLE_MAX_CGROUP_BYTES ||
        walked_bytes > sizeof scratch->walk.frames || tail_bytes > sizeof scratch->tail.frames)
        return 0;
    __u32 walked_at = (__u32)(sizeof *record + kernel_bytes), tail_at = walked_at + (__u32)walked_bytes;
    __u32 cgroup_at = tail_at + (__u32)tail_bytes, stack_at = cgroup_at + (__u32)cgroup_bytes;
    record->header.size = stack_at + record->page_count * SAMPLE_PAGE_SIZE;
#ifdef SAMPLE_HAS_DETAIL
    record->header.size += sizeof scratch->detail;
#endif

    struct bpf_dynptr out;
    if (bpf_ringbuf_reserve_dynptr(&ring, record->header.size, 0, &out)) {
        bpf_ringbuf_discard_dynptr(&out, BPF_RB_NO_WAKEUP);
        return 0;
    }

    /* Page by page: one absent page fails a whole read, and large untouched buffers leave such holes. */
    for (__u32 page = 0; page < SAMPLE_MAX_PAGES; page++) {
        void *to = bpf_dynptr_data(&out, stack_at + page * SAMPLE_PAGE_SIZE, SAMPLE_PAGE_SIZE);
        if (!to)
            break;
        if (!sample_read_page(to, record, page))
            record->pages_present |= 1ull << page;
    }
    bpf_dynptr_write(&out, 0, record, sizeof *record + kernel_bytes, 0);
    bpf_dynptr_write(&out, walked_at, scratch->walk.frames, walked_bytes, 0);
    bpf_dynptr_write(&out, tail_at, scratch->tail.frames, tail_bytes, 0);
    bpf_dynptr_write(&out, cgroup_at, scratch->cgroup, cgroup_bytes, 0);
#ifdef SAMPLE_HAS_DETAIL
    bpf_dynptr_write(&out, record->header.size - sizeof scratch->detail, &scratch->detail, sizeof scratch->detail, 0);
#endif
    bpf_ringbuf_submit_dynptr(&out, sample_wakeup_flag(record));
    return 1;
}

/* Starts a record, which is then sent or dropped. NULL if a program that this one has preempted holds the slot. */
static __always_inline Scratch *sample_begin(__u32 slot, SamplePurpose purpose, __u64 time_ns)
{
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &slot);
    if (!scratch || __sync_lock_test_and_set(&scratch->is_busy, 1))
        return 0;

    SampleRecord *record = &scratch->record;
    __builtin_memset(record, 0, sizeof *record);
    scratch->slot = slot;
    record->header.kind = RECORD_SAMPLE;
    record->header.time_ns = time_ns;
    record->purpose = purpose;
    record->cpu = bpf_get_smp_processor_id();
    record->thinning = 1;
    return scratch;
}

static __always_inline void sample_drop(Scratch *scratch)
{
    *(volatile __u32 *)&scratch->is_busy = 0;
}

/* Returns whether there was room for it. */
static __always_inline int sample_send(Scratch *scratch, __u32 slot)
{
    int is_sent = sample_write(slot);
    sample_drop(scratch);
    return is_sent;
}

/* A global function for the verifier's sake, like sample_write. */
__noinline int sample_add_cgroup(__u32 slot, __u64 cgroup)
{
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &slot);
    if (scratch)
        cgroup_read_names(&scratch->record, scratch->cgroup, (struct cgroup *)cgroup);
    return 0;
}

static __always_inline void sample_add_identity(Scratch *scratch, struct task_struct *task)
{
    task_read_identity(&scratch->record, task);
    sample_add_cgroup(scratch->slot, (__u64)task_cgroup(task));
}

/* `bytes` is the result of reading the frames into the scratch. */
static __always_inline void sample_add_kernel(Scratch *scratch, long bytes)
{
    scratch->record.flags |= SAMPLE_IN_KERNEL;
    scratch->record.kernel_frames = bytes > 0 ? (__u16)((__u64)bytes / sizeof(__u64)) : 0;
}

/* A uprobe moves the program counter past its breakpoint, and then into a copy of the instruction. */
static __always_inline void sample_undo_uprobe(SampleRecord *record, struct task_struct *task)
{
    struct uprobe_task *probed = bpf_core_field_exists(task->utask) ? task->utask : 0;
    __u64 *registers = record->state.registers, top = 0;
    __u16 before = 0;
    if (!probed)
        return;
    __u64 into_copy = registers[ARCH_PC] - probed->xol_vaddr;
    if (probed->xol_vaddr && into_copy <= ARCH_LONGEST_INSTRUCTION_BYTES)
        registers[ARCH_PC] = probed->vaddr + into_copy;
    else if (record->flags & SAMPLE_IN_KERNEL && record->state.interrupted && !probed->active_uprobe &&
             !bpf_probe_read_user(&before, sizeof before, (void *)(registers[ARCH_PC] - sizeof before)) &&
             !bpf_probe_read_user(&top, sizeof top, (void *)registers[ARCH_SP]) &&
             arch_is_past_breakpoint(registers, before, top))
        registers[ARCH_PC] -= ARCH_BREAKPOINT_BYTES;
}

/* Likewise global. */
__noinline int sample_add_current_task(__u32 slot)
{
    struct task_struct *task = bpf_get_current_task_btf();
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &slot);
    if (!scratch)
        return 0;
    SampleRecord *record = &scratch->record;
    sample_add_identity(scratch, task);
    sample_read_user(record, &scratch->registers, task);
    if (!(record->flags & SAMPLE_USER))
        return 0;
    sample_undo_uprobe(record, task);
    bpf_probe_read_user(&record->state.code, sizeof record->state.code, (void *)record->state.registers[ARCH_PC]);
    sample_unwind(scratch, task);
    return 0;
}

/* Adds the current task and its stacks. `context` is the program's. */
static __always_inline void sample_add_current(Scratch *scratch, void *context, int in_kernel)
{
    if (in_kernel)
        sample_add_kernel(scratch, bpf_get_stack(context, scratch->kernel, sizeof scratch->kernel, 0));
    sample_add_current_task(scratch->slot);
}
