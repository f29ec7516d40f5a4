/* Which tasks are profiled. Every program asks this first, and reads nothing more of a task outside the scope. */
#pragma once

#include "bpf/task.h"

#define SCOPE_MAX_DEPTH 32

ScopeState scope = {0};

/* The daemon marks the processes that it was given, and fork passes the mark on. A mark dies with its task. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, __u32);
} scope_tasks SEC(".maps");

/*
 * The same, by the task's address, for PREEMPT_RT. There the allocator takes locks that sleep, and some kernels call it
 * for task storage, also from a tracepoint. A hash map has a stock of its own. The daemon sets the number of entries.
 */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, __u32);
} scope_addresses SEC(".maps");

static __always_inline int scope_is_marked(struct task_struct *task)
{
    if (settings.is_realtime)
        return bpf_map_lookup_elem(&scope_addresses, &(__u64){(__u64)task}) != 0;
    return bpf_task_storage_get(&scope_tasks, task, 0, 0) != 0;
}

static __always_inline void scope_add_mark(struct task_struct *task)
{
    int is_marked;
    if (settings.is_realtime)
        is_marked = !bpf_map_update_elem(&scope_addresses, &(__u64){(__u64)task}, &(__u32){0}, BPF_ANY);
    else
        is_marked = bpf_task_storage_get(&scope_tasks, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE) != 0;
    if (!is_marked)
        __sync_fetch_and_add(&scope.missed_tasks, 1);
}

/* A global function, so that the verifier goes through it once, and not once for each level. */
__noinline int scope_has_cgroup(__u64 id)
{
    for (__u32 i = 0; i < SCOPE_MAX_CGROUPS && i < settings.scope_cgroup_count; i++)
        if (scope.cgroup_ids[i] == id)
            return 1;
    return 0;
}

static __always_inline int scope_contains(struct task_struct *task)
{
    if (!settings.scope_has_pids && !settings.scope_cgroup_count)
        return 1;
    struct cgroup_subsys_state *state = settings.scope_cgroup_count ? &task->cgroups->dfl_cgrp->self : 0;
    for (int depth = 0; state && depth < SCOPE_MAX_DEPTH; depth++, state = state->parent)
        if (scope_has_cgroup(state->cgroup->kn->id))
            return 1;
    return settings.scope_has_pids && scope_is_marked(task);
}

/* The daemon runs this over the threads of one process. Each needs its own mark, since any may exec and take over. */
SEC("iter/task")
int scope_mark(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (task && task_number(task->group_leader) == scope.marking_pid)
        scope_add_mark(task);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int scope_on_fork(__u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    /* The leader is marked first, which covers a fork by a thread that is yet to be. */
    if (scope_is_marked(parent) || scope_is_marked(parent->group_leader))
        scope_add_mark(child);
    else if (settings.is_realtime)
        bpf_map_delete_elem(&scope_addresses, &(__u64){(__u64)child}); /* in case an earlier task's mark is left */
    return 0;
}

/* Only for marks by address. */
SEC("tp_btf/sched_process_free")
int scope_on_free(__u64 *arguments)
{
    __u64 address = arguments[0];
    bpf_map_delete_elem(&scope_addresses, &address);
    return 0;
}
