/* The cpu source: one sample of the running task at each tick of a per-CPU cpu-clock event. */
#include "bpf/sample.h"
#include "bpf/scope.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

const volatile __u64 period_ns = 0;

/* Rises while any CPU goes offline or comes online. The kernel then drops its events, and the daemon opens new ones. */
__u64 hotplug_steps = 0;

SEC("perf_event")
int profd_cpu(struct bpf_perf_event_data *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (scope_contains(task) && task->pid != 0)
        sample_take(context, task, period_ns, !arch_is_user_mode(&context->regs));
    return 0;
}

SEC("raw_tp/cpuhp_exit")
int profd_hotplug(void *context __attribute__((unused)))
{
    __sync_fetch_and_add(&hotplug_steps, 1);
    return 0;
}
