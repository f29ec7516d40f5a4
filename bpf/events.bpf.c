/* Samples of CPU events. Each event is attached with its number for a cookie. */
#define SCRATCH_COUNT 1
#define SAMPLE_HAS_DETAIL

#include "bpf/events.h"
#include "bpf/draw.h"
#include "bpf/sample.h"
#include "bpf/scope.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

const volatile __u64 period_ns = 0; /* that a sample is worth, for what it earns its files */

__u32 event_flags[SAMPLE_MAX_EVENTS] = {0};
__u32 thinning = 1;
__u32 allowance = 1; /* see draw_one_in */
Losses lost_samples = {0};
Outage outage = {0};

typedef struct SamplingCpu {
    EventTotals totals;
    Pace paces[SAMPLE_MAX_EVENTS];
} SamplingCpu;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, SamplingCpu);
} cpus SEC(".maps");

/* No helper gives a program the raw field, but its context is the kernel's own struct, which leads there. */
static __always_inline void read_raw(SampleDetail *detail, void *context)
{
    struct perf_raw_record *raw = BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, data, raw);
    __u64 size = BPF_CORE_READ(raw, frag.size);
    if (size > sizeof detail->raw)
        size = sizeof detail->raw;
    if (!bpf_probe_read_kernel(detail->raw, size, BPF_CORE_READ(raw, frag.data)))
        detail->raw_bytes = (__u32)size;
}

SEC("perf_event")
int on_event(struct bpf_perf_event_data *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    SamplingCpu *cpu = bpf_map_lookup_elem(&cpus, &(__u32){0});
    __u64 event = bpf_get_attach_cookie(context) % SAMPLE_MAX_EVENTS, period = context->sample_period;
    if (!cpu)
        return 0;
    cpu->totals.runs[event]++;
    cpu->totals.periods[event] += period;
    if (task->pid == 0 || !scope_contains(task))
        return 0;

    __u64 now_ns = bpf_ktime_get_ns();
    __u32 flags = event_flags[event], most = *(volatile __u32 *)&allowance;
    __u32 one_in = flags & EVENT_IS_DRAWN ? draw_one_in(&cpu->paces[event], now_ns, most, most) : thinning;
    if (one_in > 1 && bpf_get_prandom_u32() % one_in)
        return 0;
    if (ring_is_past(RING_SAMPLE_PARTS)) {
        losses_add(&lost_samples, one_in, now_ns);
        outage_follow(&outage, 0, now_ns);
        return 0;
    }
    Scratch *scratch = sample_begin(0, SAMPLE_OF_EVENT, now_ns);
    if (!scratch)
        return 0;
    scratch->record.weight_ns = period_ns;
    scratch->record.thinning = one_in;
    scratch->detail = (SampleDetail){.weight = period * one_in, .event = (__u32)event};
    if (flags & EVENT_IS_EXACT)
        scratch->detail.exact_address = arch_program_counter(&context->regs);
    if (flags & EVENT_HAS_RAW)
        read_raw(&scratch->detail, context);

    /* Such an event's registers do not tell where its interrupt landed. Its call chain does. */
    long bytes = flags & EVENT_IS_EXACT || !arch_is_user_mode(&context->regs)
                     ? bpf_get_stack(context, scratch->kernel, sizeof scratch->kernel, 0)
                     : 0;
    if (bytes > 0)
        sample_add_kernel(scratch, bytes);
    sample_add_current(scratch, context, 0);
    int was_sent = sample_send(scratch, 0);
    if (!was_sent)
        losses_add(&lost_samples, one_in, now_ns);
    outage_follow(&outage, was_sent, now_ns);
    cpu->totals.spent_ns += bpf_ktime_get_ns() - now_ns;
    return 0;
}
