/* Which tasks are profiled. Every program asks this first, and reads nothing more of a task outside the scope. */
#pragma once

#include "bpf/task.h"

const volatile __u32 scope_has_pids = 0;
const volatile __u32 scope_cgroup_count = 0;

__u32 scope_marking_pid = 0;

/* Tasks that could not be marked, and so go unprofiled. */
__u64 scope_missed_tasks = 0;

/* The daemon marks the processes that it was given, and fork passes the mark on. A mark dies with its task. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, __u32);
} scope_tasks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(max_entries, SCOPE_MAX_CGROUPS);
    __type(key, __u32);
    __type(value, __u32);
} scope_cgroups SEC(".maps");

static __always_inline int scope_is_marked(struct task_struct *task)
{
    return bpf_task_storage_get(&scope_tasks, task, 0, 0) ||
           bpf_task_storage_get(&scope_tasks, task->group_leader, 0, 0);
}

/* `task` is the current one. */
static __always_inline int scope_contains(struct task_struct *task)
{
    if (!scope_has_pids && !scope_cgroup_count)
        return 1;
    for (__u32 i = 0; i < SCOPE_MAX_CGROUPS && i < scope_cgroup_count; i++)
        if (bpf_current_task_under_cgroup(&scope_cgroups, i) == 1)
            return 1;
    return scope_has_pids && scope_is_marked(task);
}

/* The daemon runs this over the threads of one process. Each needs its own mark, since any may exec and take over. */
SEC("iter/task")
int scope_mark(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (task && task_number(task->group_leader) == scope_marking_pid &&
        !bpf_task_storage_get(&scope_tasks, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE))
        __sync_fetch_and_add(&scope_missed_tasks, 1);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int scope_on_fork(__u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    if (scope_is_marked(parent) && !bpf_task_storage_get(&scope_tasks, child, 0, BPF_LOCAL_STORAGE_GET_F_CREATE))
        __sync_fetch_and_add(&scope_missed_tasks, 1);
    return 0;
}
