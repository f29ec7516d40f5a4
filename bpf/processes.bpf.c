/*
 * The processes and memory sources; daemon/source/processes/processes.c explains them. This file has the hooks on a
 * process's start, exec and end, and the two iterators over all processes.
 */
#include "bpf/executable.h"
#include "bpf/touches.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

#define SIGKILL 9
#define SENT_BY_KERNEL 1 /* in place of a siginfo */
#define SIGNAL_GROUP_EXIT 0x4
#define PF_FORKED_WITHOUT_EXEC 0x40

#define MOST_THREADS 65536
#define CPU_TIME_TRIES 3

/* A program that is started over and over has its file looked up once in this time. */
#define PROGRAM_SLOTS 256
#define PROGRAM_LASTS_NS 1000000000

#define ENDED_SLOTS 4096

typedef enum DraftSlot {
    DRAFT_OF_HOOK,
    DRAFT_OF_SCAN,
    DRAFT_OF_LIST,
    DRAFT_COUNT,
} DraftSlot;

/* A record while it is being made. */
typedef struct Draft {
    ProcessRecord record;
    char cgroup[CGROUP_NAMES_ROOM];
    PathNames path;
    char arguments[PROCESS_MAX_ARGUMENT_BYTES];
    __u32 is_busy;
} Draft;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, DRAFT_COUNT);
    __type(key, __u32);
    __type(value, Draft);
} drafts SEC(".maps");

/* The limit that a process had reached when the kernel sent it SIGKILL. By its end, its memory may be free again. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __type(key, __u64); /* the address of its signal_struct */
    __type(value, MemoryLimit);
} reached_limits SEC(".maps");

/* The signal_structs of the processes that have ended, and are yet to be freed. */
static __u64 ended_signals[ENDED_SLOTS];

static struct {
    __u64 inode, version, sampled_ns;
} sampled_programs[PROGRAM_SLOTS];

typedef struct ThreadWalk {
    __u64 head, link, run_ns;
} ThreadWalk;

static long thread_walk_step(__u64 index __attribute__((unused)), ThreadWalk *walk)
{
    struct list_head *link = (void *)walk->link;
    walk->link = (__u64)BPF_CORE_READ(link, next);
    if (!walk->link || walk->link == walk->head)
        return 1;
    struct task_struct *thread = (void *)(walk->link - bpf_core_field_offset(struct task_struct, thread_node));
    walk->run_ns += BPF_CORE_READ(thread, se.sum_exec_runtime);
    return 0;
}

/* The kernel moves a thread's time to its process's sum as it frees the thread, which may happen meanwhile. */
__noinline __u64 process_cpu_ns(__u64 signal_address)
{
    struct signal_struct *signal = (void *)signal_address;
    __u64 head = signal_address + bpf_core_field_offset(struct signal_struct, thread_head), total_ns = 0;
    for (int attempt = 0; attempt < CPU_TIME_TRIES; attempt++) {
        __u64 ended_ns = BPF_CORE_READ(signal, sum_sched_runtime);
        ThreadWalk walk = {head, head, ended_ns};
        bpf_loop(MOST_THREADS, thread_walk_step, &walk, 0);
        total_ns = walk.run_ns;
        if (BPF_CORE_READ(signal, sum_sched_runtime) == ended_ns)
            break;
    }
    return total_ns;
}

__noinline int draft_add_cgroup(__u32 slot, __u64 cgroup)
{
    Draft *draft = bpf_map_lookup_elem(&drafts, &slot);
    if (draft)
        cgroup_read_names(&draft->record.identity, draft->cgroup, (struct cgroup *)cgroup);
    return 0;
}

static __always_inline void draft_add_parent(ProcessRecord *record, struct task_struct *task)
{
    struct task_struct *parent = task->real_parent->group_leader;
    if (task_cgroup(parent) != task_cgroup(task))
        record->flags |= PROCESS_LEADS_CGROUP;
    record->parent_pid = task_number(parent);
    record->parent_start_ns = parent->start_time;
}

static __always_inline int process_is_watched(struct task_struct *task)
{
    return !(task->flags & PF_KTHREAD) && scope_contains(task) && task_number(task->group_leader);
}

/* NULL if a program that this one has preempted holds the slot. */
static __always_inline Draft *draft_begin(__u32 slot, struct task_struct *task, ProcessStep step)
{
    Draft *draft = bpf_map_lookup_elem(&drafts, &slot);
    if (!draft || __sync_lock_test_and_set(&draft->is_busy, 1))
        return 0;
    ProcessRecord *record = &draft->record;
    __builtin_memset(record, 0, sizeof *record);
    record->header.kind = RECORD_PROCESS;
    record->header.time_ns = bpf_ktime_get_ns();
    record->step = step;
    task_read_identity(&record->identity, task);
    draft_add_cgroup(slot, (__u64)task_cgroup(task));
    draft_add_parent(record, task);
    return draft;
}

/* Sends it, counts a loss if there is no room, and frees the slot. */
__noinline int draft_send(__u32 slot)
{
    Draft *draft = bpf_map_lookup_elem(&drafts, &slot);
    if (!draft)
        return 0;
    ProcessRecord *record = &draft->record;
    __u64 cgroup_bytes = record->identity.cgroup_bytes, path_bytes = record->path_bytes;
    __u64 argument_bytes = record->argument_bytes, now_ns = bpf_ktime_get_ns();
    barrier_var(cgroup_bytes);
    barrier_var(path_bytes);
    barrier_var(argument_bytes);
    int is_sent = 0;
    if (cgroup_bytes <= SAMPLE_MAX_CGROUP_BYTES && path_bytes <= PROCESS_MAX_PATH_BYTES &&
        argument_bytes <= PROCESS_MAX_ARGUMENT_BYTES && !ring_is_past(RECORD_PARTS)) {
        __u32 path_at = (__u32)(sizeof *record + cgroup_bytes), arguments_at = path_at + (__u32)path_bytes;
        record->header.size = (arguments_at + (__u32)argument_bytes + 7) & ~7u;
        struct bpf_dynptr out;
        is_sent = !bpf_ringbuf_reserve_dynptr(&ring, record->header.size, 0, &out);
        bpf_dynptr_write(&out, 0, record, sizeof *record + cgroup_bytes, 0);
        bpf_dynptr_write(&out, path_at, draft->path.names, path_bytes, 0);
        bpf_dynptr_write(&out, arguments_at, draft->arguments, argument_bytes, 0);
        bpf_ringbuf_submit_dynptr(&out, ring_wakeup_flag(now_ns));
    }
    if (!is_sent)
        losses_add(&totals.lost_records, 1, now_ns);
    TouchCpu *cpu = slot == DRAFT_OF_HOOK ? bpf_map_lookup_elem(&touch_cpus, &(__u32){0}) : 0;
    if (cpu)
        cpu->spent_ns += now_ns - record->header.time_ns;
    *(volatile __u32 *)&draft->is_busy = 0;
    return 0;
}

static __always_inline Draft *hook_begin(struct task_struct *task, ProcessStep step)
{
    if (!process_is_watched(task))
        return 0;
    Draft *draft = draft_begin(DRAFT_OF_HOOK, task, step);
    if (!draft)
        losses_add(&totals.lost_records, 1, bpf_ktime_get_ns());
    return draft;
}

static __always_inline void draft_add_usage(ProcessRecord *record, struct task_struct *task)
{
    record->cpu_ns = process_cpu_ns(address_of(task->signal));
    record->overall_peak_bytes = task->signal->maxrss << process_settings.page_bits;
}

static __always_inline void draft_add_sizes(ProcessRecord *record, struct task_struct *task)
{
    space_read_sizes(address_of(task->mm), record->sizes);
    __u64 bytes = record->sizes[MEMORY_FILE] + record->sizes[MEMORY_ANONYMOUS] + record->sizes[MEMORY_SHARED];
    __u64 earlier_bytes = task->mm->hiwater_rss << process_settings.page_bits;
    record->peak_bytes = bytes > earlier_bytes ? bytes : earlier_bytes;
}

/* A file that replaces another may get the memory of its inode, or the inode itself. */
static __always_inline int program_is_due(struct task_struct *task, __u64 now_ns)
{
    struct inode *file = BPF_CORE_READ(task, mm, exe_file, f_inode);
    __u64 inode = (__u64)file;
    __u64 version =
        (__u64)BPF_CORE_READ(file, i_generation) << 32 ^ BPF_CORE_READ(file, i_ino) << 24 ^ BPF_CORE_READ(file, i_size);
    __auto_type slot = &sampled_programs[(inode * 0x9e3779b97f4a7c15ull >> 56) % PROGRAM_SLOTS];
    if (slot->inode == inode && slot->version == version && now_ns < slot->sampled_ns + PROGRAM_LASTS_NS)
        return 0;
    slot->inode = inode;
    slot->version = version;
    slot->sampled_ns = now_ns;
    return 1;
}

/* Returns how many bytes of arguments are to be read. */
static __always_inline __u64 draft_add_program(Draft *draft, struct task_struct *task)
{
    path_read((__u64)BPF_CORE_READ(task, mm, exe_file), &draft->path);
    draft->record.path_bytes = draft->path.bytes;
    __u64 bytes = task->mm->arg_end - task->mm->arg_start;
    barrier_var(bytes);
    return bytes < sizeof draft->arguments ? bytes : sizeof draft->arguments;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    Draft *draft = child->pid == child->tgid ? hook_begin(child, PROCESS_FORKED) : 0;
    if (!draft)
        return 0;
    if (scope_contains(parent))
        __builtin_memcpy(draft->record.parent_name, parent->group_leader->comm, SAMPLE_NAME_SIZE);
    return draft_send(DRAFT_OF_HOOK);
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    Draft *draft = hook_begin(task, PROCESS_EXECED);
    if (!draft)
        return 0;
    ProcessRecord *record = &draft->record;
    draft_add_usage(record, task);
    if (process_settings.reads_programs) {
        if (program_is_due(task, record->header.time_ns))
            record->program_stack = program_send_sample(task);
        __u64 bytes = draft_add_program(draft, task);
        if (!bpf_probe_read_user(draft->arguments, bytes, (void *)task->mm->arg_start))
            record->argument_bytes = (__u32)bytes;
    }
    return draft_send(DRAFT_OF_HOOK);
}

SEC("tp_btf/signal_generate")
int on_signal(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[2];
    if ((int)arguments[0] != SIGKILL || address_of((void *)arguments[1]) != SENT_BY_KERNEL || !process_is_watched(task))
        return 0;
    __u64 signal = address_of(task->signal);
    MemoryLimit limit = {0};
    limit_find_reached(address_of(task->cgroups), &limit);
    bpf_map_update_elem(&reached_limits, &signal, &limit, BPF_NOEXIST);
    return 0;
}

static __always_inline __u64 *ended_slot(__u64 signal)
{
    return &ended_signals[(signal * 0x9e3779b97f4a7c15ull >> 52) % ENDED_SLOTS];
}

/* Two threads may both find that they are the last. */
SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct signal_struct *signal = task->signal;
    Draft *draft = signal->live.counter ? 0 : hook_begin(task, PROCESS_EXITED);
    if (!draft)
        return 0;
    ProcessRecord *record = &draft->record;
    record->status = (__u32)(signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code : task->exit_code);
    draft_add_usage(record, task);
    if (task->mm)
        draft_add_sizes(record, task);

    __u64 key = address_of(signal);
    *ended_slot(key) = key;
    const MemoryLimit *limit = bpf_map_lookup_elem(&reached_limits, &key);
    if (limit && signal->oom_mm && record->status == SIGKILL) {
        record->flags |= PROCESS_IS_OOM_VICTIM;
        record->limit = *limit;
    }
    if (limit)
        bpf_map_delete_elem(&reached_limits, &key);
    return draft_send(DRAFT_OF_HOOK);
}

/* At its exit, the kernel's count lacked the time since the last tick, and that of freeing its memory. */
SEC("tp_btf/sched_process_free")
int on_free(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    __u64 signal = address_of(task->signal);
    if (task->pid != task->tgid || *ended_slot(signal) != signal)
        return 0;
    *ended_slot(signal) = 0;
    FreedRecord record = {{.time_ns = bpf_ktime_get_ns()}, task->start_time, task->signal->sum_sched_runtime};
    ring_send(&record.header, RECORD_FREED, sizeof record, RECORD_PARTS);
    return 0;
}

/* One of its threads stands for a process. The child of a vfork has only its parent's memory. */
static __always_inline int task_stands_for_process(struct task_struct *task)
{
    return task && task->mm && (task->pid == task->tgid || !task->group_leader->mm) && !task->vfork_done &&
           process_is_watched(task);
}

static __always_inline int iterator_must_wait(void)
{
    if (!ring_is_past(SCAN_PARTS))
        return 0;
    ring_wake_daemon();
    return 1;
}

/* It reads no process's memory, and so nothing can block it. */
SEC("iter/task")
int scan_processes(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task_stands_for_process(task))
        return ITERATOR_NEXT;
    Draft *draft = iterator_must_wait() ? 0 : draft_begin(DRAFT_OF_SCAN, task, PROCESS_SCANNED);
    if (!draft)
        return ITERATOR_AGAIN;
    ProcessRecord *record = &draft->record;
    draft_add_sizes(record, task);
    limits_list(address_of(task->cgroups), record);
    record->flags |= mappings_are_locked(task->mm) ? PROCESS_IS_LOCKED : 0;
    draft_send(DRAFT_OF_SCAN);
    return ITERATOR_NEXT;
}

/* Arguments lie on a process's stack, unless it has moved them, perhaps into a file whose reading could block. */
static __always_inline int arguments_can_be_read(struct task_struct *task)
{
    struct vm_area_struct *mapping = mapping_at(task->mm, task->mm->arg_start);
    return mapping && !BPF_CORE_READ(mapping, vm_file) && !mappings_are_locked(task->mm);
}

SEC("iter.s/task")
int list_programs(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task_stands_for_process(task))
        return ITERATOR_NEXT;
    Draft *draft = iterator_must_wait() ? 0 : draft_begin(DRAFT_OF_LIST, task, PROCESS_LISTED);
    if (!draft)
        return ITERATOR_AGAIN;
    ProcessRecord *record = &draft->record;
    record->overall_peak_bytes = task->signal->maxrss << process_settings.page_bits;
    if (!(task->flags & PF_FORKED_WITHOUT_EXEC) || task_cgroup(task->real_parent) != task_cgroup(task))
        record->program_stack = program_send_sample(task);
    __u64 bytes = arguments_can_be_read(task) ? draft_add_program(draft, task) : 0;
    if (!bpf_copy_from_user_task(draft->arguments, bytes, (void *)task->mm->arg_start, task, 0))
        record->argument_bytes = (__u32)bytes;
    draft_send(DRAFT_OF_LIST);
    return ITERATOR_NEXT;
}
