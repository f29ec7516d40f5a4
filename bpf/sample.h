/* Builds a SampleRecord for the current task and sends it on the ring. */
#pragma once

#include "bpf/task.h"

#define SEEN_SLOTS 4096
#define URGENT_WAKEUP_INTERVAL_NS 10000000

const volatile __u64 ring_wakeup_bytes = 0;

__u64 lost_samples = 0;
__u64 last_urgent_wakeup_ns = 0;
__u32 seen_programs[SEEN_SLOTS] = {0};

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

typedef struct Scratch {
    SampleRecord record;
    __u64 kernel[SAMPLE_MAX_KERNEL_FRAMES];
    char cgroup[CGROUP_NAMES_ROOM];
} Scratch;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, Scratch);
} scratches SEC(".maps");

/* Reads the user registers and decides which pages of the stack to copy. */
static __always_inline void sample_read_user(SampleRecord *record, struct task_struct *task)
{
    if (task->flags & PF_KTHREAD) {
        record->flags |= SAMPLE_KERNEL_THREAD;
        return;
    }
    if (task->flags & PF_EXITING) {
        record->flags |= SAMPLE_EXIT;
        return;
    }
    if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)) {
        record->flags |= SAMPLE_EXEC;
        return;
    }

    struct pt_regs registers;
    bpf_probe_read_kernel(&registers, sizeof registers, (void *)bpf_task_pt_regs(task));
    arch_copy_registers(&registers, record->registers);
    /* io_uring and vhost workers are threads of a program, but never run its code. */
    if (task->flags & PF_IO_WORKER || !record->registers[ARCH_PC])
        return;
    if (!record->pid || arch_is_compat_mode(&registers)) {
        record->flags |= SAMPLE_FOREIGN;
        return;
    }

    record->flags |= SAMPLE_USER;
    if (record->flags & SAMPLE_IN_KERNEL && arch_is_in_system_call(&registers))
        record->flags |= SAMPLE_SYSTEM_CALL;
    record->stack_start = task->mm->start_stack;
    record->stack_address = (record->registers[ARCH_SP] - ARCH_RED_ZONE) & ~(__u64)(SAMPLE_PAGE_SIZE - 1);
    bpf_probe_read_user(&record->code, sizeof record->code, (void *)record->registers[ARCH_PC]);

    /* The main thread's frames end at stack_start, and a C library puts the others' just below their thread pointer. */
    __u64 reach = (__u64)SAMPLE_MAX_PAGES * SAMPLE_PAGE_SIZE - 1;
    __u64 ends[] = {record->stack_start, ARCH_THREAD_POINTER(task)};
    for (int i = 0; i < 2; i++)
        if (ends[i] >= record->registers[ARCH_SP] && ends[i] - record->stack_address < reach)
            reach = ends[i] - record->stack_address;
    record->page_count = (__u32)(reach / SAMPLE_PAGE_SIZE) + 1;
}

/* The daemon sleeps until the ring fills, except that a new program may be gone soon, and its files with it. */
static __always_inline __u64 sample_wakeup_flag(const SampleRecord *record)
{
    __u64 mixed = (record->process_start_ns + record->exec_id + ((__u64)record->pid << 40)) * 0x9e3779b97f4a7c15ull;
    __u32 *slot = &seen_programs[(mixed >> 20) & (SEEN_SLOTS - 1)];
    if (record->flags & SAMPLE_USER && *slot != (__u32)(mixed >> 32) &&
        record->header.time_ns - last_urgent_wakeup_ns >= URGENT_WAKEUP_INTERVAL_NS) {
        *slot = (__u32)(mixed >> 32);
        last_urgent_wakeup_ns = record->header.time_ns;
        return BPF_RB_FORCE_WAKEUP;
    }
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >= ring_wakeup_bytes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline void sample_send(Scratch *scratch)
{
    SampleRecord *record = &scratch->record;
    __u64 kernel_bytes = record->kernel_frames * sizeof(__u64), cgroup_bytes = (record->cgroup_bytes + 7u) & ~7u;
    if (kernel_bytes > sizeof scratch->kernel || cgroup_bytes > SAMPLE_MAX_CGROUP_BYTES)
        return;
    __u32 stack_at = (__u32)(sizeof *record + kernel_bytes + cgroup_bytes);
    record->header.size = stack_at + record->page_count * SAMPLE_PAGE_SIZE;

    struct bpf_dynptr out;
    if (bpf_ringbuf_reserve_dynptr(&ring, record->header.size, 0, &out)) {
        bpf_ringbuf_discard_dynptr(&out, BPF_RB_NO_WAKEUP);
        __sync_fetch_and_add(&lost_samples, 1);
        return;
    }

    /* Page by page: one absent page fails a whole read, and large untouched buffers leave such holes. */
    for (__u32 page = 0; page < SAMPLE_MAX_PAGES; page++) {
        void *to = bpf_dynptr_data(&out, stack_at + page * SAMPLE_PAGE_SIZE, SAMPLE_PAGE_SIZE);
        if (!to)
            break;
        if (!bpf_probe_read_user(to, SAMPLE_PAGE_SIZE,
                                 (void *)(record->stack_address + (__u64)page * SAMPLE_PAGE_SIZE)))
            record->pages_present |= 1ull << page;
    }
    bpf_dynptr_write(&out, 0, record, sizeof *record + kernel_bytes, 0);
    bpf_dynptr_write(&out, sizeof *record + kernel_bytes, scratch->cgroup, cgroup_bytes, 0);
    bpf_ringbuf_submit_dynptr(&out, sample_wakeup_flag(record));
}

/* Samples the current task. `context` is the program's, for the kernel stack. */
static __always_inline void sample_take(void *context, struct task_struct *task, __u64 weight_ns, int in_kernel)
{
    __u32 zero = 0;
    Scratch *scratch = bpf_map_lookup_elem(&scratches, &zero);
    if (!scratch)
        return;

    SampleRecord *record = &scratch->record;
    __builtin_memset(record, 0, sizeof *record);
    record->header.kind = RECORD_SAMPLE;
    record->header.time_ns = bpf_ktime_get_ns();
    record->weight_ns = weight_ns;
    if (in_kernel) {
        long bytes = bpf_get_stack(context, scratch->kernel, sizeof scratch->kernel, 0);
        record->flags = SAMPLE_IN_KERNEL;
        record->kernel_frames = bytes > 0 ? (__u16)((__u64)bytes / sizeof(__u64)) : 0;
    }
    task_read_identity(record, task);
    task_read_cgroup(record, scratch->cgroup, task);
    sample_read_user(record, task);
    sample_send(scratch);
}
