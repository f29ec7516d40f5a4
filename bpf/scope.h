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

static __always_inline int scope_is_marked(struct task_struct *task)
{
    return bpf_task_storage_get(&scope_tasks, task, 0, 0) != 0;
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
    if (task && task_number(task->group_leader) == scope.marking_pid &&
        !bpf_task_storage_get(&scope_tasks, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE))
        __sync_fetch_and_add(&scope.missed_tasks, 1);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int scope_on_fork(__u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    /* The leader is marked first, which covers a fork by a thread that is yet to be. */
    if ((scope_is_marked(parent) || scope_is_marked(parent->group_leader)) &&
        !bpf_task_storage_get(&scope_tasks, child, 0, BPF_LOCAL_STORAGE_GET_F_CREATE))
        __sync_fetch_and_add(&scope.missed_tasks, 1);
    return 0;
}
