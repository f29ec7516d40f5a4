/* Times the timer interrupts of any sampler's cpu-clock events, where they land on the benchmark's own workload. */
#include "bpf/kernel.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

const volatile __u64 sampler_function = 0;
__u64 ticks = 0, ticks_ns = 0;

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} workload SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} began SEC(".maps");

SEC("tp_btf/hrtimer_expire_entry")
int on_entry(__u64 *arguments)
{
    __u64 *began_ns = bpf_map_lookup_elem(&began, &(__u32){0});
    if (began_ns && bpf_current_task_under_cgroup(&workload, 0) == 1 &&
        (__u64)((struct hrtimer *)arguments[0])->function == sampler_function)
        *began_ns = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/hrtimer_expire_exit")
int on_exit(void *arguments __attribute__((unused)))
{
    __u64 *began_ns = bpf_map_lookup_elem(&began, &(__u32){0});
    if (began_ns && *began_ns) {
        __sync_fetch_and_add(&ticks_ns, bpf_ktime_get_ns() - *began_ns);
        __sync_fetch_and_add(&ticks, 1);
        *began_ns = 0;
    }
    return 0;
}
