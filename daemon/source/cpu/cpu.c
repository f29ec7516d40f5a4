/* The cpu source: a cpu-clock event on each CPU runs bpf/cpu.bpf.c. */
#include "base/cgroup.h"
#include "base/clock.h"
#include "source/cpu/quiet.h"
#include "source/cpu/samples.h"
#include "source/cpu/sampling_timers.h"
#include "source/kernel/losses.h"
#include "source/kernel/perf_event.h"
#include "source/source.h"

#include "cpu.skel.h"

extern const SourceKind source_cpu;

/* A walk holds off interrupts. Past this part of the period, or this long, it stops, and the rest is copied. */
#define WALK_MOST_OF_PERIOD 4
#define WALK_MOST_NS NS_PER_MS

/* A rate from less time than this would be mostly chance. */
#define POINT_LEAST_NS (400 * NS_PER_MS)

/* A cpuset can isolate CPUs at any time. */
#define CHOICE_LASTS_NS (5 * NS_PER_S)

typedef struct CpuSource {
    Source source;
    const SourceSetup *setup;
    struct cpu_bpf *bpf;
    SamplingTimers *timers;
    CpuMask chosen;
    uint64_t chosen_ns;
    uint64_t quiet_signature;
    uint64_t hotplug_seen;
    uint64_t idle_ticks_seen, idle_ticks_ns;
} CpuSource;

static CpuSource *cpu_of(const Source *source)
{
    return CONTAINER_OF(source, CpuSource, source);
}

static void cpu_free(Source *source)
{
    CpuSource *cpu = cpu_of(source);
    sampling_timers_free(cpu->timers);
    cpu_bpf__destroy(cpu->bpf);
    free(cpu);
}

static uint32_t most_timers(const CpuSource *cpu)
{
    return (uint32_t)libbpf_num_possible_cpus() * (cpu->setup->options.is_quiet ? QUIET_MAX_CGROUPS : 1);
}

static int open_object(void *context, BpfObject *ret)
{
    CpuSource *cpu = context;
    cpu_bpf__destroy(cpu->bpf);
    if (!(cpu->bpf = cpu_bpf__open()))
        return -ENOMEM;
    uint64_t period_ns = cpu->bpf->rodata->period_ns = NS_PER_S / cpu->setup->options.frequency_hz;
    *ret = (BpfObject){cpu->bpf->skeleton, &cpu->bpf->rodata->settings, &cpu->bpf->bss->scope,
                       MINIMUM(period_ns / WALK_MOST_OF_PERIOD, WALK_MOST_NS)};
    return bpf_map__set_max_entries(cpu->bpf->maps.timers, most_timers(cpu));
}

static int prepare(CpuSource *cpu, Error *error)
{
    const SourceSetup *setup = cpu->setup;
    int r = perf_event_check_frequency(setup->options.frequency_hz, error);
    if (r < 0)
        return r;
    r = bpf_loader_load(setup->loader, open_object, cpu, error);
    if (r < 0)
        return r;

    cpu->bpf->links.profd_hotplug = bpf_program__attach(cpu->bpf->progs.profd_hotplug);
    if (!cpu->bpf->links.profd_hotplug)
        return bpf_loader_explain(error, -errno, "attach");
    return 0;
}

static int make_timers(CpuSource *cpu, Error *error)
{
    const SourceSetup *setup = cpu->setup;
    SamplingTimersOptions options = {
        .loop = setup->loop,
        .frequency_hz = setup->options.frequency_hz,
        .is_quiet = setup->options.is_quiet,
        .program_fd = bpf_program__fd(cpu->bpf->progs.profd_cpu),
        .states_fd = bpf_map__fd(cpu->bpf->maps.timers),
        .capacity = most_timers(cpu),
    };
    int r = sampling_timers_new(&options, &cpu->timers);
    if (r < 0)
        return bpf_loader_explain(error, r, "share memory with");
    return 0;
}

static int cpu_open(const SourceSetup *setup, Source **ret, Error *error)
{
    CpuSource *cpu = malloc(sizeof *cpu);
    if (!cpu)
        return error_memory(error);
    *cpu = (CpuSource){.source = {.kind = &source_cpu, .complete_ns = UINT64_MAX}, .setup = setup};
    int r = prepare(cpu, error);
    if (r < 0) {
        cpu_free(&cpu->source);
        return r;
    }
    *ret = &cpu->source;
    return 0;
}

/* A cgroup of -1 stands for all tasks. */
static int add_timers(CpuSource *cpu, int number, const IntArray *cgroup_fds)
{
    ARRAY_EACH(cgroup_fd, cgroup_fds) {
        int r = sampling_timers_add(cpu->timers, number, *cgroup_fd);
        bool is_cgroup_gone = r < 0 && *cgroup_fd >= 0 && cgroup_is_removed(*cgroup_fd);
        if (r < 0 && !is_cgroup_gone)
            return r;
    }
    return 0;
}

static void note_missing_cpus(CpuSource *cpu, const IntArray *present)
{
    SCOPED(buffer_release) Buffer missing = {0};
    cpu_mask_describe_missing(&cpu->chosen, present, &missing);
    cpu->source.window_flags = cpu->setup->options.is_quiet ? WINDOW_QUIET : 0;
    if (!missing.size)
        return;
    cpu->source.window_flags |= WINDOW_SOME_CPUS;
    Error *note = &cpu->source.note;
    error_format(note, 0, "%s%sit does not sample CPU %s, %s", note->message, note->message[0] ? "; " : "",
                 buffer_text(&missing),
                 cpu->setup->options.cpus.kind == CPUS_AUTO ? "which is isolated" : "which cpus leaves out");
}

static int open_clocks(CpuSource *cpu, const IntArray *cgroup_fds)
{
    sampling_timers_clear(cpu->timers);
    cpu->source.cpu_count = 0;
    SCOPED(array_release) IntArray present = {0};
    int r = cpus_present(&present);
    if (r < 0)
        return r;
    note_missing_cpus(cpu, &present);

    ARRAY_EACH(number, &present) {
        if (!cpu_mask_has(&cpu->chosen, *number))
            continue;
        r = add_timers(cpu, *number, cgroup_fds);
        if (r < 0 && r != -ENODEV)
            return r;
        if (r == 0 && cgroup_fds->count)
            cpu->source.cpu_count++;
    }
    return 0;
}

/* Returns whether the choice has changed. */
static bool choose_cpus(CpuSource *cpu)
{
    const SourceOptions *options = &cpu->setup->options;
    CpuMask before = cpu->chosen;
    cpu->chosen = cpu_choice_resolve(&options->cpus, options->sysfs);
    cpu->chosen_ns = clock_monotonic_ns();
    return memcmp(&before, &cpu->chosen, sizeof before) != 0;
}

static int start_quiet(CpuSource *cpu, Error *error)
{
    SCOPED(quiet_cgroups_release) QuietCgroups cgroups = {0};
    int r = quiet_cgroups_find(cpu->setup->scope, &cgroups, error);
    if (r < 0)
        return r;
    cpu->quiet_signature = cgroups.signature;
    error_format(&cpu->source.note, 0, "quiet: it samples %zu cgroup%s%s", cgroups.fds.count,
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
    int r = cpu->timers ? 0 : make_timers(cpu, error);
    if (r < 0)
        return r;
    bpf_loader_set_cgroups(cpu->setup->loader, &cpu->bpf->bss->scope);
    cpu->idle_ticks_ns = cpu->idle_ticks_ns ?: clock_monotonic_ns();
    source->note = (Error){""};
    choose_cpus(cpu);
    if (cpu->setup->options.is_quiet)
        return start_quiet(cpu, error);

    r = open_clocks(cpu, &(IntArray){(int[]){-1}, 1, 1});
    if (r < 0)
        return perf_event_explain(error, r, "sampling");
    if (!source->cpu_count && source->window_flags & WINDOW_SOME_CPUS)
        return error_set(error, -ENODEV, "none of the chosen CPUs is online; set cpus to others, or to all");
    if (!source->cpu_count)
        return perf_event_explain(error, -ENODEV, "sampling");
    return 0;
}

static uint64_t idle_ticks(const CpuSource *cpu)
{
    return bpf_loader_sum_over_cpus(cpu->bpf->maps.totals, offsetof(CpuTotals, idle_ticks));
}

static void cpu_flush(Source *source)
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
    sampling_timers_clear(cpu_of(source)->timers);
    source->cpu_count = 0;
    cpu_flush(source);
}

static bool cgroups_have_changed(const CpuSource *cpu)
{
    SCOPED(quiet_cgroups_release) QuietCgroups cgroups = {0};
    Error error;
    return quiet_cgroups_find(cpu->setup->scope, &cgroups, &error) < 0 || cgroups.signature != cpu->quiet_signature;
}

static void cpu_poll(Source *source, Throttle throttle)
{
    CpuSource *cpu = cpu_of(source);
    __atomic_store_n(&cpu->bpf->data->thinning, throttle.thinning, __ATOMIC_RELAXED);
    uint64_t hotplug = __atomic_load_n(&cpu->bpf->bss->hotplug_steps, __ATOMIC_RELAXED);
    source->cpus_changed |= hotplug != EXCHANGE(cpu->hotplug_seen, hotplug);
    source->needs_start = cpu->setup->options.is_quiet && cgroups_have_changed(cpu);
    if (clock_monotonic_ns() >= cpu->chosen_ns + CHOICE_LASTS_NS)
        source->cpus_changed |= choose_cpus(cpu);

    SCOPED(buffer_release) Buffer events = {0};
    losses_take(&events, SOURCE_BIT(SOURCE_CPU), LOSS_RING_FULL, &cpu->bpf->bss->lost_samples);
    outage_take(&events, SOURCE_BIT(SOURCE_CPU), &cpu->bpf->bss->outage);
    cpu->setup->deliver(cpu->setup->context, &events);
}

static void cpu_add_cost(const Source *source, SourceCost *cost)
{
    cost->sampling_ns += bpf_loader_sum_over_cpus(cpu_of(source)->bpf->maps.totals, offsetof(CpuTotals, spent_ns));
    cost->idle_ticks += idle_ticks(cpu_of(source));
}

const SourceKind source_cpu = {
    .provides = SOURCE_BIT(SOURCE_CPU),
    .handler = &cpu_sample_handler,
    .bpf_use = BPF_USE_NEEDED,
    .open = cpu_open,
    .start = cpu_start,
    .stop = cpu_stop,
    .poll = cpu_poll,
    .flush = cpu_flush,
    .add_cost = cpu_add_cost,
    .free = cpu_free,
};
