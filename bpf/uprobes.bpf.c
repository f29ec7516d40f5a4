/* The sources spans, ros2 and heap. One program runs at every probe, and does what that one's actions say. */
#include "bpf/arrivals.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

#define CALL_SIZE 64 /* a call's stack is drawn like that of so many bytes */

/* One allocator function is never further than this from another that it calls. */
#define WRAPPER_MOST_BYTES 4096

#define FRAMES_FOLLOWED 16

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct fetch_insn {
    unsigned long immediate;
};

struct probe_arg {
    struct fetch_insn *code;
};

struct trace_probe {
    struct probe_arg args[1];
};

struct trace_uprobe {
    struct trace_probe tp;
};

struct uprobe_dispatch_data {
    struct trace_uprobe *tu;
};

#pragma clang attribute pop

const volatile __u32 own_pid = 0;

ProbeAction actions[UPROBES_MAX_ACTIONS] = {0};
__u32 is_stopped = 0;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, UprobeCost);
} costs SEC(".maps");

/* A function, on a thread or a goroutine. */
typedef struct CallFlow {
    __u64 runner;
    __u32 pid, subject;
} CallFlow;

typedef struct Outermost {
    __u64 depth, return_address;
    __u64 again_depth; /* or 0: the next entry at this depth is a jump's */
} Outermost;

/* Calls that never return leave their entries behind. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 32768);
    __type(key, CallFlow);
    __type(value, Outermost);
} outermost SEC(".maps");

static __always_inline __u64 read_word(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof word, (void *)address);
    return word;
}

static __always_inline __u64 argument(const Caller *caller, const ProbeAction *action, int which)
{
    return caller->arguments[action->arguments[which] % (2 * ARCH_ARGUMENT_COUNT)];
}

static __always_inline CallEntry entry_now(const Caller *caller)
{
    __u64 sp = arch_stack_pointer(&caller->registers);
    return (CallEntry){arch_program_counter(&caller->registers), sp,
                       ARCH_HAS_LINK_REGISTER ? arch_link(&caller->registers) : read_word(sp)};
}

/*
 * Whether the call that was entered with this stack pointer and return address is among the callers. With a link
 * register, its frame is found by the frame pointers; if those do not get there, it is taken to be.
 */
__noinline int call_goes_on(__u64 sp, __u64 return_address)
{
    const Caller *caller = ARCH_HAS_LINK_REGISTER ? caller_get(0) : NULL;
    if (!caller)
        return read_word(sp) == return_address;
    __u64 stack_start = bpf_get_current_task_btf()->mm->start_stack, inner = arch_stack_pointer(&caller->registers);
    __u64 record[2] = {arch_frame_pointer(&caller->registers)};
    for (int i = 0; i < FRAMES_FOLLOWED; i++) {
        /* Go's frame pointer is one word below its frame. */
        __u64 at = record[0];
        if (at + sizeof at >= sp && i)
            return 0;
        if (at + sizeof at < inner || at >= sp || bpf_probe_read_user(record, sizeof record, (void *)at))
            return 1;
        if (arch_return_address(record[1], stack_start) == return_address)
            return 1;
    }
    return 1;
}

/* Go moves a stack as it grows, and a goroutine from thread to thread. Its first two words are its stack's bounds. */
static __always_inline __u64 find_goroutine(const Caller *caller, __u64 sp, __u64 *ret_base)
{
    __u64 goroutine = arch_goroutine(&caller->registers), bounds[2];
    if (bpf_probe_read_user(bounds, sizeof bounds, (void *)goroutine) || sp < bounds[0] || sp >= bounds[1])
        return 0;
    *ret_base = bounds[1];
    return goroutine;
}

static __always_inline void on_function(Caller *caller, const ProbeAction *action)
{
    HitRecord *hit = &caller->hit;
    CallEntry entry = entry_now(caller);
    __u64 base = 0, goroutine = action->flags & SITE_IS_IN_GO ? find_goroutine(caller, entry.sp, &base) : 0;
    __u64 depth = base - entry.sp;
    CallFlow flow = {goroutine ?: hit->tid, hit->pid, action->subject};
    Outermost *outer = bpf_map_lookup_elem(&outermost, &flow);
    hit->values[0] = goroutine, hit->values[1] = depth, hit->values[2] = entry.return_address;

    if (action->kind == HIT_AGAIN) {
        if (outer)
            outer->again_depth = depth;
        return;
    }
    if (action->kind == HIT_RETURN) {
        if (outer && action->flags & SITE_JUMPS_AWAY)
            totals.has_jumped_away[action->subject % UPROBES_MAX_SUBJECTS] = 1;
        if (outer && depth == outer->depth)
            bpf_map_delete_elem(&outermost, &flow);
        hit_send(caller, 0);
        return;
    }
    if (outer && outer->again_depth == depth) {
        outer->again_depth = 0;
        return;
    }
    /* An exception or a longjmp may have left the outer call. Its return address is then soon overwritten. */
    if (outer && depth > outer->depth && call_goes_on(base - outer->depth, outer->return_address))
        hit->flags |= HIT_IS_NESTED;
    else
        bpf_map_update_elem(&outermost, &flow, &(Outermost){depth, entry.return_address, 0}, BPF_ANY);
    totals.is_called[action->subject % UPROBES_MAX_SUBJECTS] = 1;
    hit_add_stack(caller, SAMPLE_OF_CALL, &entry, depth, CALL_SIZE);
    /* Taking the stack is no part of the call. */
    if (hit->stack_id)
        hit->header.time_ns = bpf_ktime_get_ns();
    hit_send(caller, 0);
}

/* Whether `inner` was called, or jumped to, by `outer`. */
static __always_inline int is_within(const CallEntry *inner, const CallEntry *outer)
{
    if (inner->sp == outer->sp)
        return inner->return_address == outer->return_address && inner->pc != outer->pc;
    return outer->sp - inner->sp < WRAPPER_MOST_BYTES && call_goes_on(outer->sp, outer->return_address);
}

static __always_inline void end_allocation(Caller *caller, __u64 address, __u8 flags)
{
    HitRecord *hit = &caller->hit;
    CallEntry *entry = &caller->allocating;
    __u64 size = caller->size;
    hit->kind = HIT_ALLOCATED, hit->subject = caller->function, hit->flags = flags;
    hit->values[0] = size, hit->values[1] = address, hit->values[2] = caller->old_address;
    if (flags & HIT_IS_ABANDONED && caller->old_address)
        __sync_fetch_and_add(&totals.pairing_losses[PAIRS_OF_BLOCKS], 1);
    if (address)
        hit_add_stack(caller, SAMPLE_OF_ALLOCATION, entry, entry->sp, size ?: 1);
    hit_send(caller, caller->old_address != 0);
    entry->sp = caller->releasing.sp = 0;
}

static __always_inline void on_allocate(Caller *caller, const ProbeAction *action)
{
    CallEntry entry = entry_now(caller);
    if (caller->allocating.sp && is_within(&entry, &caller->allocating))
        return;
    if (caller->allocating.sp)
        end_allocation(caller, 0, HIT_IS_ABANDONED);
    __u64 size = argument(caller, action, 0), count = action->arguments[1] ? argument(caller, action, 1) : 1;
    caller->allocating = entry;
    caller->function = action->subject;
    /* A product that wraps to 0 would read as a release. Any that wraps is a call that fails. */
    caller->size = size * count ?: size && count;
    caller->old_address = argument(caller, action, 2);
    caller->result_at = argument(caller, action, 3);
}

static __always_inline void on_allocated(Caller *caller, const ProbeAction *action)
{
    __u64 result = action->flags & SITE_RETURNS_FIRST ? caller->arguments[1] : arch_result(&caller->registers);
    CallEntry left = entry_now(caller);
    if (left.sp == caller->allocating.sp && left.return_address == caller->allocating.return_address)
        end_allocation(caller, !caller->result_at ? result : (int)result ? 0 : read_word(caller->result_at), 0);
}

static __always_inline void on_release(Caller *caller, __u64 address)
{
    CallEntry entry = entry_now(caller);
    if (caller->allocating.sp && address == caller->old_address && is_within(&entry, &caller->allocating))
        return;
    int is_passed_on = caller->releasing.sp && address == caller->released && entry.pc != caller->releasing.pc &&
                       is_within(&entry, &caller->releasing);
    caller->releasing = entry;
    caller->released = caller->hit.values[0] = address;
    if (!is_passed_on)
        hit_send(caller, address != 0);
}

/* The program may not have touched a literal's page yet, and only a copy brings that in. */
static __always_inline void read_text(char *to, __u32 size, __u64 address)
{
    char byte;
    for (__u64 page = 0; page < 2 && address; page++) {
        if (bpf_probe_read_user_str(to, size, (void *)address) > 0)
            return;
        bpf_copy_from_user(&byte, 1, (void *)address);
        bpf_copy_from_user(&byte, 1, (void *)(address + page * (size - 1)));
    }
    if (!address || bpf_probe_read_user_str(to, size, (void *)address) <= 0)
        *to = '\0';
}

static __always_inline void on_declaration(Caller *caller, const ProbeAction *action)
{
    DeclarationRecord *record = bpf_ringbuf_reserve(&ring, sizeof *record, 0);
    if (!record)
        return hit_lose(totals.lost_records, HIT_DECLARATION, 0, 0);
    hit_stamp_losses(&caller->hit);
    record->hit = caller->hit;
    record->hit.header.kind = RECORD_HIT;
    record->hit.header.size = sizeof *record;
    read_text(record->first, sizeof record->first, argument(caller, action, 2));
    read_text(record->second, sizeof record->second, argument(caller, action, 3));
    record->first[sizeof record->first - 1] = record->second[sizeof record->second - 1] = '\0';
    bpf_ringbuf_submit(record, ring_wakeup_flag(caller->hit.header.time_ns));
}

/* Returns whether it was the last of its site. */
__noinline int act(__u64 index)
{
    Caller *caller = caller_get(0);
    barrier_var(index);
    const ProbeAction *action = &actions[index % UPROBES_MAX_ACTIONS];
    __u64 kind = action->kind;
    if (!caller) {
        hit_lose(totals.lost_threads, (__u32)kind, action->subject, 1);
        return action->is_last;
    }
    if (kind >= HIT_KIND_COUNT || !arch_jump_is_taken(action->condition, arch_flags(&caller->registers)))
        return action->is_last;
    HitRecord *hit = &caller->hit;
    hit->kind = (__u8)kind, hit->subject = action->subject, hit->flags = action->flags, hit->stack_id = 0;
    hit->values[0] = argument(caller, action, 0), hit->values[1] = argument(caller, action, 1);
    totals.has_hit[kind] = 1;

    if (kind <= HIT_AGAIN)
        on_function(caller, action);
    else if (kind == HIT_ALLOCATE)
        on_allocate(caller, action);
    else if (kind == HIT_ALLOCATED)
        on_allocated(caller, action);
    else if (kind == HIT_RELEASE)
        on_release(caller, hit->values[0]);
    else if (kind == HIT_DECLARATION)
        on_declaration(caller, action);
    else
        hit_send(caller, 0);
    return action->is_last;
}

/* All probes are one event, so no cookie tells them apart. The kernel notes which it is running, for its own use. */
static __always_inline __u64 probe_argument(struct task_struct *task)
{
    struct uprobe_dispatch_data *running = (void *)BPF_CORE_READ(task, utask, vaddr);
    return BPF_CORE_READ(running, tu, tp.args[0].code, immediate);
}

SEC("uprobe.s")
int on_hit(struct pt_regs *registers)
{
    __u64 now_ns = bpf_ktime_get_ns();
    struct task_struct *task = bpf_get_current_task_btf();
    UprobeCost *cost = bpf_map_lookup_elem(&costs, &(__u32){0});
    __u32 pid = task_number(task->group_leader);
    __u64 first = probe_argument(task) ^ UPROBES_TAG;
    if (pid == own_pid && first == UPROBES_CALIBRATION)
        totals.calibration_hits++;
    if (!cost || is_stopped || !pid || pid == own_pid || (settings.scope_cgroup_count && !scope_contains(task)))
        return 0;
    barrier_var(first);
    if (first >= UPROBES_MAX_ACTIONS) {
        __sync_fetch_and_add(&totals.unknown_hits, 1);
        return 0;
    }

    Caller *caller = caller_get(BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (caller) {
        bpf_probe_read_kernel(&caller->registers, sizeof caller->registers, registers);
        arch_copy_arguments(&caller->registers, caller->arguments + 1);
        caller->arguments[ARGUMENT_RESULT] = arch_result(&caller->registers);
        caller->hit.header.time_ns = now_ns;
        caller_introduce(caller, task);
    }
    for (__u64 i = 0; i < UPROBES_MAX_ACTIONS_AT_SITE && !act(first + i); i++)
        continue;
    __sync_fetch_and_add(&cost->hits, 1);
    __sync_fetch_and_add(&cost->stepped_hits, actions[first].flags & SITE_IS_STEPPED);
    __sync_fetch_and_add(&cost->spent_ns, bpf_ktime_get_ns() - now_ns);
    return 0;
}

/* If this is lost, the daemon learns of the end from the next program with that pid, or when it stops. */
static __always_inline void send_end(struct task_struct *task, HitKind kind, int is_by_exec)
{
    HitRecord end = {.header.time_ns = bpf_ktime_get_ns(),
                     .pid = task_number(task->group_leader),
                     .tid = task_number(task),
                     .kind = kind,
                     .values = {is_by_exec}};
    hit_stamp_losses(&end);
    ring_send(&end.header, RECORD_HIT, sizeof end, RING_PARTS);
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    if (!scope_contains(task))
        return 0;
    if (probes_are_dropped_with(task))
        __sync_fetch_and_add(&totals.blackouts, 1);
    if (!task->signal->live.counter)
        send_end(task, HIT_PROGRAM_END, 0);
    else if (bpf_task_storage_get(&callers, task, 0, 0))
        send_end(task, HIT_THREAD_END, 0);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    if (!scope_contains(task))
        return 0;
    send_end(task, HIT_PROGRAM_END, 1);
    arrival_check_exec(task);
    return 0;
}
