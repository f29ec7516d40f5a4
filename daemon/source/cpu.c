/* The cpu source: a cpu-clock event on each CPU runs bpf/cpu.bpf.c. */
#include <sys/ioctl.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "source/perf_event.h"
#include "source/quiet.h"
#include "source/source.h"

#include "cpu.skel.h"

/* A walk holds off interrupts. Past this part of the period, or this long, it stops, and the rest is copied. */
#define WALK_MOST_OF_PERIOD 4
#define WALK_MOST_NS NS_PER_MS

/* A rate from less time than this would be mostly chance. */
#define POINT_LEAST_NS (400 * NS_PER_MS)

typedef struct CpuSource {
    Source source;
    const SourceSetup *setup;
    struct cpu_bpf *bpf;
    IntArray clock_fds;
    uint64_t quiet_signature;
    uint64_t lost_seen, hotplug_seen;
    uint64_t idle_ticks_seen, idle_ticks_ns;
} CpuSource;

static CpuSource *cpu_of(const Source *source)
{
    return CONTAINER_OF(source, CpuSource, source);
}

static void cpu_free(Source *source)
{
    CpuSource *cpu = cpu_of(source);
    fds_release(&cpu->clock_fds);
    cpu_bpf__destroy(cpu->bpf);
    free(cpu);
}

static int open_object(void *context, ProbeObject *ret)
{
    CpuSource *cpu = context;
    cpu_bpf__destroy(cpu->bpf);
    if (!(cpu->bpf = cpu_bpf__open()))
        return -ENOMEM;
    uint64_t period_ns = cpu->bpf->rodata->period_ns = NS_PER_S / cpu->setup->options.frequency_hz;
    *ret = (ProbeObject){cpu->bpf->skeleton, &cpu->bpf->rodata->settings, &cpu->bpf->bss->scope,
                         MINIMUM(period_ns / WALK_MOST_OF_PERIOD, WALK_MOST_NS)};
    return 0;
}

static int cpu_open(const SourceSetup *setup, Source **ret, Error *error)
{
    CpuSource *cpu = malloc(sizeof *cpu);
    if (!cpu)
        return error_memory(error);
    *cpu = (CpuSource){.source = {.kind = &source_cpu, .complete_ns = UINT64_MAX}, .setup = setup};
    int r = perf_event_check_frequency(setup->options.frequency_hz, error)
                ?: probes_load(setup->probes, open_object, cpu, error);
    if (r == 0 && !(cpu->bpf->links.profd_hotplug = bpf_program__attach(cpu->bpf->progs.profd_hotplug)))
        r = probes_explain(error, -errno, "attach");
    if (r < 0) {
        cpu_free(&cpu->source);
        return r;
    }
    *ret = &cpu->source;
    return 0;
}

/* For the whole CPU if `cgroup_fd` is -1. */
static int open_clock(CpuSource *cpu, int number, int cgroup_fd)
{
    /* Opened enabled: on a CPU that has a cgroup event, Linux 7.3 accepts a later enabling but starts no timer. */
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = cpu->bpf->rodata->period_ns,
    };
    SCOPED(fd_close) int fd = perf_event_open(&attributes, cgroup_fd, number, cgroup_fd < 0 ? 0 : PERF_FLAG_PID_CGROUP);
    if (fd < 0)
        return cgroup_fd >= 0 && cgroup_is_removed(cgroup_fd) ? 0 : fd;
    if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(cpu->bpf->progs.profd_cpu)) < 0)
        return -errno;
    return ARRAY_PUSH(&cpu->clock_fds, TAKE_FD(fd));
}

static int open_clocks(CpuSource *cpu, const IntArray *cgroup_fds)
{
    SCOPED(array_release) IntArray numbers = {0};
    fds_release(&cpu->clock_fds);
    cpu->source.cpu_count = 0;
    int r = cpus_present(&numbers);
    for (size_t i = 0; i < numbers.count && r == 0; i++) {
        for (size_t k = 0; k < cgroup_fds->count && r == 0; k++)
            r = open_clock(cpu, numbers.items[i], cgroup_fds->items[k]);
        cpu->source.cpu_count += r == 0 && cgroup_fds->count;
        r = r == -ENODEV ? 0 : r;
    }
    return r;
}

static int start_quiet(CpuSource *cpu, Error *error)
{
    SCOPED(quiet_cgroups_release) QuietCgroups cgroups = {0};
    int r = quiet_cgroups_find(cpu->setup->scope, &cgroups, error);
    if (r < 0)
        return r;
    cpu->quiet_signature = cgroups.signature;
    error_format(&cpu->source.remark, 0, "quiet: it samples %zu cgroup%s%s", cgroups.fds.count,
                 cgroups.fds.count == 1 ? "" : "s",
                 cgroups.lacks_root ? ", and no kernel thread or other task of the root cgroup" : "");
    error_format(&cpu->source.problem, 0, "%s",
                 cgroups.fds.count || !cgroups.lacks_root
                     ? ""
                     : "quiet samples no CPU time, since every task is in the root cgroup; run programs in a cgroup "
                       "below it, as systemd does, or turn quiet off");
    r = open_clocks(cpu, &cgroups.fds);
    return r < 0 ? perf_event_explain_cgroup(error, r, "quiet sampling", "turn quiet off") : 0;
}

static int cpu_start(Source *source, Error *error)
{
    CpuSource *cpu = cpu_of(source);
    probes_set_cgroups(cpu->setup->probes, &cpu->bpf->bss->scope);
    cpu->idle_ticks_ns = cpu->idle_ticks_ns ?: clock_monotonic_ns();
    if (cpu->setup->options.is_quiet)
        return start_quiet(cpu, error);
    int r = open_clocks(cpu, &(IntArray){(int[]){-1}, 1, 1});
    return r < 0 || !source->cpu_count ? perf_event_explain(error, r < 0 ? r : -ENODEV, "sampling") : 0;
}

static uint64_t idle_ticks(const CpuSource *cpu)
{
    return probes_sum_over_cpus(cpu->bpf->maps.totals, offsetof(CpuTotals, idle_ticks));
}

static void cpu_harvest(Source *source)
{
    CpuSource *cpu = cpu_of(source);
    uint64_t now_ns = clock_monotonic_ns(), ticks = idle_ticks(cpu);
    if (now_ns < cpu->idle_ticks_ns + POINT_LEAST_NS)
        return;
    SCOPED(buffer_release) Buffer events = {0};
    uint64_t since_ns = EXCHANGE(cpu->idle_ticks_ns, now_ns);
    event_append_point(&events, &(Counter){COUNTER_OWN_WAKEUPS, UNIT_RATE, {"", 0}}, since_ns, now_ns,
                       (double)(ticks - EXCHANGE(cpu->idle_ticks_seen, ticks)) * NS_PER_S /
                           (double)(now_ns - since_ns));
    cpu->setup->deliver(cpu->setup->context, &events);
}

static void cpu_stop(Source *source)
{
    fds_release(&cpu_of(source)->clock_fds);
    source->cpu_count = 0;
    cpu_harvest(source);
}

static bool cgroups_have_changed(const CpuSource *cpu)
{
    SCOPED(quiet_cgroups_release) QuietCgroups cgroups = {0};
    Error error;
    return quiet_cgroups_find(cpu->setup->scope, &cgroups, &error) < 0 || cgroups.signature != cpu->quiet_signature;
}

static void cpu_tend(Source *source, Restraint restraint)
{
    CpuSource *cpu = cpu_of(source);
    __atomic_store_n(&cpu->bpf->data->thinning, restraint.thinning, __ATOMIC_RELAXED);
    uint64_t hotplug = __atomic_load_n(&cpu->bpf->bss->hotplug_steps, __ATOMIC_RELAXED);
    source->cpus_changed |= hotplug != EXCHANGE(cpu->hotplug_seen, hotplug);
    source->needs_start = cpu->setup->options.is_quiet && cgroups_have_changed(cpu);

    SCOPED(buffer_release) Buffer events = {0};
    source_append_loss(&events, SOURCE_BIT(SOURCE_CPU), LOSS_RING_FULL, &cpu->bpf->bss->lost_samples, &cpu->lost_seen);
    cpu->setup->deliver(cpu->setup->context, &events);
}

static void cpu_add_cost(const Source *source, SourceCost *cost)
{
    cost->sampling_ns += probes_sum_over_cpus(cpu_of(source)->bpf->maps.totals, offsetof(CpuTotals, spent_ns));
    cost->idle_ticks += idle_ticks(cpu_of(source));
}

const SourceKind source_cpu = {
    .provides = SOURCE_BIT(SOURCE_CPU),
    .probes = PROBES_NEEDED,
    .open = cpu_open,
    .start = cpu_start,
    .stop = cpu_stop,
    .tend = cpu_tend,
    .harvest = cpu_harvest,
    .add_cost = cpu_add_cost,
    .free = cpu_free,
};
