/* The cpu source: samples of the running task, at the ticks of cpu-clock events. */
#define SCRATCH_COUNT 1

#include "bpf/sample.h"
#include "bpf/scope.h"
#include "bpf/tick.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

const volatile __u64 period_ns = 0;

/* Rises while any CPU goes offline or comes online. The kernel then drops its events, and the daemon opens new ones. */
__u64 hotplug_steps = 0;

/* The daemon raises this while it is over its CPU budget. */
__u32 thinning = 1;

Losses lost_samples = {0};
Outage outage = {0};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, CpuTotals);
} totals SEC(".maps");

/* The daemon sets the number of entries. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, TimerState);
} timers SEC(".maps");

SEC("perf_event")
int profd_cpu(struct bpf_perf_event_data *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 zero = 0, one_in = *(volatile __u32 *)&thinning, index = (__u32)bpf_get_attach_cookie(context);
    CpuTotals *total = bpf_map_lookup_elem(&totals, &zero);
    TimerState *timer = bpf_map_lookup_elem(&timers, &index);
    if (!total || !timer)
        return 0;

    __u64 now_ns = bpf_ktime_get_ns();
    timer->last_tick_ns = now_ns;
    total->idle_ticks += task->pid == 0;
    if (!tick_takes_sample(timer, period_ns, bpf_get_prandom_u32()))
        return 0;
    if (task->pid == 0 || !scope_contains(task) || (one_in > 1 && bpf_get_prandom_u32() % one_in))
        return 0;

    if (ring_is_past(RING_SAMPLE_PARTS)) {
        losses_add(&lost_samples, one_in, now_ns);
        outage_follow(&outage, 0, now_ns);
        return 0;
    }
    Scratch *scratch = sample_begin(0, SAMPLE_OF_CPU, now_ns);
    if (!scratch)
        return 0;
    scratch->record.weight_ns = period_ns * one_in;
    scratch->record.thinning = one_in;
    sample_add_current(scratch, context, !arch_is_user_mode(&context->regs));
    int was_sent = sample_send(scratch, 0);
    if (!was_sent)
        losses_add(&lost_samples, one_in, now_ns);
    outage_follow(&outage, was_sent, now_ns);
    total->spent_ns += bpf_ktime_get_ns() - now_ns;
    return 0;
}

SEC("raw_tp/cpuhp_exit")
int profd_hotplug(void *context __attribute__((unused)))
{
    __sync_fetch_and_add(&hotplug_steps, 1);
    return 0;
}
