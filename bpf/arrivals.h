/* Tasks inherit their probes. These hooks tell the daemon of those for which that is not enough. */
#pragma once

#include "bpf/hit.h"
#include "bpf/scope.h"

#define SOFTWARE_CONTEXT 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hw_perf_event {
    struct task_struct *target;
};

struct perf_event {
    struct list_head event_entry;
    struct hw_perf_event hw;
};

struct perf_event_context {
    struct list_head event_list;
    int nr_events;
};

struct task_struct___one_context {
    struct perf_event_context *perf_event_ctxp;
};

struct task_struct___two_contexts {
    struct perf_event_context *perf_event_ctxp[2];
};

#pragma clang attribute pop

const volatile __u32 needs_anchors = 0;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 256 * 1024);
} arrivals SEC(".maps");

static __always_inline void arrival_send(ArrivalKind kind, struct task_struct *task)
{
    Arrival arrival = {kind, kind == ARRIVAL_MOVED ? 0 : task_number(task)};
    if (bpf_ringbuf_output(&arrivals, &arrival, sizeof arrival, 0))
        __sync_fetch_and_add(&totals.lost_arrivals, 1);
}

/* The task that the newest of a task's perf events was made for, or NULL if it has none. */
static __always_inline struct task_struct *events_owner(struct task_struct *task)
{
    struct task_struct___two_contexts *older = (void *)task;
    struct perf_event_context *context = bpf_core_field_exists(older->perf_event_ctxp)
                                             ? BPF_CORE_READ(older, perf_event_ctxp[SOFTWARE_CONTEXT])
                                             : BPF_CORE_READ((struct task_struct___one_context *)task, perf_event_ctxp);
    if (!context || !BPF_CORE_READ(context, nr_events))
        return 0;
    char *entry = (char *)BPF_CORE_READ(context, event_list.next);
    struct perf_event *event = (void *)(entry - bpf_core_field_offset(struct perf_event, event_entry));
    return BPF_CORE_READ(event, hw.target);
}

/*
 * To save time at a switch, an older kernel may have two related tasks swap their inherited events. A task that then
 * exits takes the other's with it, and that one's process loses its probes unless it has an anchor by now: an event
 * that is not inherited, and so is never swapped.
 */
static __always_inline int probes_are_dropped_with(struct task_struct *task)
{
    struct task_struct *owner = needs_anchors ? events_owner(task) : 0;
    if (!owner || BPF_CORE_READ(owner, tgid) == task->tgid || !BPF_CORE_READ(owner, mm))
        return 0;
    struct task_struct *leader = BPF_CORE_READ(owner, group_leader);
    return events_owner(leader) != leader;
}

static __always_inline void arrival_send_late(ArrivalKind kind, struct task_struct *task)
{
    __sync_fetch_and_add(&totals.late_tasks, 1);
    arrival_send(kind, task);
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    /* The child's mark may be yet to come. */
    int is_marked = settings.scope_has_pids && scope_is_marked(parent);
    int was_inside = is_marked || scope_contains(parent), is_inside = is_marked || scope_contains(child);
    if (is_inside && !was_inside)
        arrival_send_late(ARRIVAL_MOVED, child);
    else if (was_inside && !is_inside)
        arrival_send(ARRIVAL_MOVED, child);
    else if (is_inside && needs_anchors && child->pid == child->tgid)
        arrival_send(ARRIVAL_BORN, child);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_move(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[2];
    int is_inside = scope_contains(task), has_hit = bpf_task_storage_get(&callers, task, 0, 0) != 0;
    if (is_inside && !has_hit)
        arrival_send_late(ARRIVAL_MOVED, task);
    else if (is_inside || events_owner(task))
        arrival_send(ARRIVAL_MOVED, task);
    if (!is_inside && has_hit)
        __sync_fetch_and_add(&totals.blackouts, 1);
    return 0;
}

/* The kernel takes a task's events away as it runs a program that its user may not look into. */
static __always_inline void arrival_check_exec(struct task_struct *task)
{
    if ((settings.scope_has_pids || settings.scope_cgroup_count) && !events_owner(task))
        arrival_send_late(ARRIVAL_BARED, task);
}
