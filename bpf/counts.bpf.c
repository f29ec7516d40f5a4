/*
 * Counts CPU events for each process. The counters belong to the CPUs, and at each switch what they have gained goes to
 * the process that leaves. So their number does not grow with that of the services, as that of cgroup events would.
 */
#include "bpf/events.h"
#include "bpf/scope.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

/* Reading the clock twice more at each switch would add a tenth to its cost. */
#define TIMED_ONE_IN 16

/* Some kernels, such as Debian's 6.12.122, refuse the helper that also gives a counter's times. */
const volatile __u32 lacks_times = 0;

__u32 generation = 0;  /* that each CPU takes on when it is flushed */
__u32 watch = 0;       /* rises whenever the hook is attached: what a CPU knew before is out of date */
__u32 open_events = 0; /* a bit for each */
__u64 lost_slices = 0, unseen_slices = 0;

typedef struct CountingCpu {
    __u64 spent_ns;
    __u64 since_ns; /* of the readings; 0 while the task that runs is outside the scope */
    __u64 running;  /* the task that was last seen to arrive */
    __u32 watch, generation, switches, known;
    CountReading readings[COUNTED_COUNT];
} CountingCpu;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, CountingCpu);
} cpus SEC(".maps");

/* COUNTED_COUNT for each CPU. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __type(key, __u32);
    __type(value, __u32);
} counters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, COUNTS_MAX_SUMS);
    __type(key, CountKey);
    __type(value, CountSums);
} sums SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, COUNTS_MAX_PROCESSES);
    __type(key, CountOwner);
    __type(value, CountIdentity);
} identities SEC(".maps");

static const CountSums no_sums = {0};
static const CountIdentity no_identity = {0};

static __always_inline CountSums *sums_of(struct task_struct *task, const CountingCpu *cpu)
{
    CountKey key = {
        {task->group_leader->start_time, task->self_exec_id, (__u64)task->cgroups, task->tgid, cpu->generation},
        bpf_get_smp_processor_id()};
    CountSums *found = bpf_map_lookup_elem(&sums, &key);
    if (found)
        return found;
    CountIdentity *identity = bpf_map_update_elem(&identities, &key.owner, &no_identity, BPF_NOEXIST)
                                  ? 0
                                  : bpf_map_lookup_elem(&identities, &key.owner);
    if (identity) {
        task_read_identity(&identity->record, task);
        cgroup_read_names(&identity->record, identity->cgroup, task_cgroup(task));
    }
    bpf_map_update_elem(&sums, &key, &no_sums, BPF_NOEXIST);
    return bpf_map_lookup_elem(&sums, &key);
}

static __always_inline int read_counter(__u32 slot, __u64 now_ns, CountReading *ret)
{
    if (!lacks_times)
        return !bpf_perf_event_read_value(&counters, slot, (void *)ret, sizeof *ret);
    *ret = (CountReading){bpf_perf_event_read(&counters, slot), now_ns, now_ns};
    return (__s64)ret->value >= 0;
}

/* Gives the task that has been running what was counted meanwhile. Only this CPU writes to its entries. */
static __always_inline void settle(CountingCpu *cpu, struct task_struct *task, int counts_next, __u64 now_ns)
{
    CountSums *gained = cpu->since_ns ? sums_of(task, cpu) : 0;
    if (cpu->since_ns && !gained)
        __sync_fetch_and_add(&lost_slices, 1);
    if (gained)
        gained->run_ns += now_ns - cpu->since_ns;
    cpu->since_ns = counts_next ? now_ns : 0;

    __u32 first = bpf_get_smp_processor_id() * COUNTED_COUNT, known = 0;
    for (__u32 event = 0; event < COUNTED_COUNT; event++) {
        CountReading now, *last = &cpu->readings[event];
        if (!(open_events >> event & 1) || !read_counter(first + event, now_ns, &now))
            continue;
        known |= 1u << event;
        /* A counter that was opened anew has gone back. */
        if (gained && cpu->known >> event & 1 && now.enabled_ns >= last->enabled_ns && now.value >= last->value) {
            gained->events[event].value += now.value - last->value;
            gained->events[event].enabled_ns += now.enabled_ns - last->enabled_ns;
            gained->events[event].running_ns += now.running_ns - last->running_ns;
        }
        *last = now;
    }
    cpu->known = known;
}

/* A kernel may keep the hook from running. Then nobody knows when `task` arrived, nor whose the counts are. */
static __always_inline void follow(CountingCpu *cpu, struct task_struct *task, struct task_struct *next)
{
    if (cpu->running != (__u64)task || cpu->watch != watch) {
        if (cpu->watch == watch && (cpu->since_ns || (task->pid && scope_contains(task))))
            __sync_fetch_and_add(&unseen_slices, 1);
        cpu->since_ns = 0;
        cpu->watch = watch;
    }
    cpu->running = (__u64)next;
}

SEC("tp_btf/sched_switch")
int on_count_switch(__u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    CountingCpu *cpu = bpf_map_lookup_elem(&cpus, &(__u32){0});
    if (!cpu)
        return 0;
    follow(cpu, previous, next);
    int counts_next = next->pid && scope_contains(next);
    if (!cpu->since_ns && !counts_next)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns();
    settle(cpu, previous, counts_next, now_ns);
    if (++cpu->switches % TIMED_ONE_IN == 0)
        cpu->spent_ns += (bpf_ktime_get_ns() - now_ns) * TIMED_ONE_IN;
    return 0;
}

/* The daemon runs this on each CPU. After that nothing writes to the entries of earlier generations. */
SEC("raw_tp")
int flush_counts(void *context __attribute__((unused)))
{
    struct task_struct *task = bpf_get_current_task_btf();
    CountingCpu *cpu = bpf_map_lookup_elem(&cpus, &(__u32){0});
    if (!cpu)
        return 0;
    follow(cpu, task, task);
    settle(cpu, task, task->pid && scope_contains(task), bpf_ktime_get_ns());
    cpu->generation = generation;
    return 0;
}
