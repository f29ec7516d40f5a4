/* Builds a SampleRecord for the current task and sends it on the ring. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/record.h"

#define SEEN_SLOTS 4096
#define URGENT_WAKEUP_INTERVAL_NS 10000000
#define CGROUP_NAME_SIZE 256

/* The inode of profd's pid namespace, or 0 for the first one. */
const volatile __u32 pid_namespace = 0;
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
    char cgroup[SAMPLE_MAX_CGROUP_BYTES + CGROUP_NAME_SIZE + 8];
} Scratch;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, Scratch);
} scratches SEC(".maps");

/* The task's number as profd sees it, or 0. */
static __always_inline __u32 sample_task_number(struct task_struct *task)
{
    if (!pid_namespace)
        return (__u32)task->pid;

    struct pid *pid = task->thread_pid;
    __u32 levels = pid->level;
    for (__u32 level = 1; level <= 8 && level <= levels; level++) {
        struct upid *entry = (void *)((char *)pid->numbers + level * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(entry, ns, ns.inum) == pid_namespace)
            return (__u32)BPF_CORE_READ(entry, nr);
    }
    return 0;
}

/* Where the v2 hierarchy is unused, v1's pids controller is the one that systemd and container runtimes fill. */
static __always_inline struct cgroup *sample_task_cgroup(struct task_struct *task)
{
    struct css_set *set = task->cgroups;
    if (set->dfl_cgrp->level > 0 || !bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id))
        return BPF_CORE_READ(set, dfl_cgrp);

    struct cgroup_subsys_state *state = 0;
    bpf_probe_read_kernel(&state, sizeof(void *),
                          (char *)set->subsys +
                              sizeof(void *) * bpf_core_enum_value(enum cgroup_subsys_id, pids_cgrp_id));
    return BPF_CORE_READ(state, cgroup);
}

/* The names travel with each sample, since a short job's cgroup may be gone before the daemon could look. */
static __always_inline void sample_read_cgroup(Scratch *scratch, struct task_struct *task)
{
    struct cgroup *cgroup = sample_task_cgroup(task);
    /* Kept in the map and not in a register, so that the verifier sees one state for each round. */
    volatile __u16 *used = &scratch->record.cgroup_bytes;
    for (int depth = 0; depth <= SAMPLE_MAX_CGROUP_DEPTH; depth++) {
        struct cgroup_subsys_state *parent = BPF_CORE_READ(cgroup, self.parent);
        __u64 at = *used;
        if (!parent)
            return;
        if (depth == SAMPLE_MAX_CGROUP_DEPTH || at > SAMPLE_MAX_CGROUP_BYTES)
            break;
        const char *name = BPF_CORE_READ(cgroup, kn, name);
        long size = bpf_probe_read_kernel_str(scratch->cgroup + at, CGROUP_NAME_SIZE, name);
        if (size <= 0 || *used + size > SAMPLE_MAX_CGROUP_BYTES)
            break;
        *used += (__u16)size;
        cgroup = BPF_CORE_READ(parent, cgroup);
    }
    scratch->record.flags |= SAMPLE_CGROUP_CUT;
}

static __always_inline void sample_read_task(SampleRecord *record, struct task_struct *task)
{
    struct task_struct *leader = task->group_leader;
    record->pid = sample_task_number(leader);
    record->tid = sample_task_number(task);
    record->process_start_ns = leader->start_time;
    record->exec_id = task->self_exec_id;
    record->uid = task->real_cred->uid.val;
    __builtin_memcpy(record->process_name, leader->comm, SAMPLE_NAME_SIZE);
    __builtin_memcpy(record->thread_name, task->comm, SAMPLE_NAME_SIZE);
}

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
    sample_read_task(record, task);
    sample_read_cgroup(scratch, task);
    sample_read_user(record, task);
    sample_send(scratch);
}
