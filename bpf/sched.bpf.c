/*
 * The wakeups and offcpu sources; daemon/source/sched/sched.c explains them. This file has the hooks that run in both
 * modes: on each waking, and on a thread's start, renaming and end.
 */
#include "bpf/every_switch.h"
#include "bpf/look.h"
#include "bpf/sampled_switches.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

/* While switches are sampled, a thread gets so many new names a second, and keeps its old one for the others. */
#define RENAMES_PER_S 16

SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
    struct task_struct *woken = (void *)arguments[0];
    SchedCpu *cpu = waking_is_skipped(woken) ? 0 : this_cpu();
    if (!cpu)
        return 0;
    __u64 began_ns = hook_begin(cpu);
    SchedThread *thread = thread_of(woken);
    if (!thread)
        return hook_end(cpu, began_ns);

    cpu->plan.now_ns = bpf_ktime_get_ns();
    cpu->sampled = (SampledWait){0};
    int is_sampled = switches_are_sampled();
    if (!is_sampled)
        every_switch_plan(thread, woken, &cpu->plan);
    else if (!sampled_switches_plan(thread, woken, cpu, &cpu->plan, &cpu->sampled))
        return hook_end(cpu, began_ns);
    barrier();
    waking_note(thread, woken, cpu, arguments, &cpu->plan);
    barrier();
    if (is_sampled)
        sampled_switches_tell(thread, woken, cpu, &cpu->plan, &cpu->sampled);
    return hook_end(cpu, began_ns);
}

/* A thread that is met before it has run has all its totals told. */
SEC("tp_btf/sched_wakeup_new")
int on_task_new(__u64 *arguments)
{
    thread_of((void *)arguments[0]);
    return 0;
}

/* It comes before the name changes, as in an exec: the time so far belongs to the old name. */
SEC("tp_btf/task_rename")
int on_rename(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    SchedThread *thread = thread_of(task);
    SchedCpu *cpu = this_cpu();
    if (!thread || !cpu)
        return 0;
    __u64 began_ns = hook_begin(cpu), now_ns = bpf_ktime_get_ns();
    if (pace_count(&thread->rename_pace, now_ns) > RENAMES_PER_S && switches_are_sampled())
        return hook_end(cpu, began_ns);
    if (thread_has_new_totals(thread, task))
        thread_tell_totals(thread, task, thread_introduce(task, SCRATCH_IRQS_ON, now_ns, now_ns), now_ns,
                           task_is_on_cpu(task) ? WHILE_IT_RUNS : WHILE_IT_IS_OFF);
    thread->until_ns = 0;
    *renames_of(task) += task->pid == task->tgid;
    return hook_end(cpu, began_ns);
}

/* A thread that execs trades pids with its leader, which then ends. Neither would find its slot again. */
SEC("tp_btf/sched_process_exec")
int on_task_exec(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    int old_pid = (int)arguments[1];
    SchedThread *own = &thread_slots[(__u32)old_pid % THREAD_SLOTS], *leaders = thread_slot(task);
    if (own == leaders)
        return 0;
    if (leaders->pid == task->pid && leaders->task != (__u64)task)
        thread_free_slot(leaders);
    if (own->task == (__u64)task) {
        thread_settle(own, task);
        thread_free_slot(own);
        thread_forget(task);
    }
    return 0;
}

/* A task that is being freed has final counters, but no longer says who it was. So that is told here. */
SEC("tp_btf/sched_process_exit")
int on_task_exit(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    SchedThread *thread = switches_are_sampled() ? thread_of(task) : 0;
    if (!thread)
        return 0;
    thread->ended_ns = bpf_ktime_get_ns();
    thread_tell_totals(thread, task, thread_stack_id(thread, task, thread->ended_ns), thread->ended_ns, AS_IT_EXITS);
    return 0;
}

/* A zombie is freed later than this waits for, but task scans have seen it by then. */
SEC("tp_btf/sched_process_free")
int on_task_free(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    SchedThread *thread = thread_find(task);
    if (thread && thread->ended_ns && bpf_ktime_get_ns() < thread->ended_ns + THREAD_FREED_WITHIN_NS) {
        thread_pool_skipped_waits(thread, task, thread->ended_ns);
        thread_tell_totals(thread, task, thread->stack_id, thread->ended_ns, WHILE_IT_IS_OFF);
    }
    thread_forget(task);
    return 0;
}
