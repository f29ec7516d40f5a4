/* The sources that run bpf/events.bpf.c: the chosen events of pmu, and ibs. */
#include <inttypes.h>

#include "base/chance.h"
#include "base/clock.h"
#include "base/io.h"
#include "bpf/draw.h"
#include "bpf/events.h"
#include "bpf/tick.h"
#include "decode/perf_record.h"
#include "source/kernel/losses.h"
#include "source/kernel/perf_event.h"
#include "source/pmu/event_names.h"
#include "source/pmu/event_samples.h"
#include "source/pmu/ibs.h"
#include "source/source.h"

#include "events.skel.h"

extern const SourceKind source_events, source_ibs;

/* A walk in an NMI holds off everything. */
#define WALK_MOST_NS (100 * NS_PER_US)

#define CHECK_INTERVAL_NS NS_PER_S
#define CHECK_LEAST_RUNS 50 /* on each CPU */

typedef struct Sampled {
    const char *name;
    PmuTargets targets;
    IbsUnit ibs_unit;
    IntArray fds, link_fds;
    uint64_t runs_before, periods_before; /* it was opened */
} Sampled;

typedef struct Sampler {
    Source source;
    const SourceSetup *setup;
    struct events_bpf *bpf; /* NULL without events */
    size_t first, count;    /* the two sources' events have different numbers */
    Sampled events[PMU_MAX_EVENTS];
    uint64_t checked_ns;
} Sampler;

static Sampler *sampler_of(const Source *source)
{
    return CONTAINER_OF(source, Sampler, source);
}

static void close_events(Sampler *sampler)
{
    for (Sampled *event = sampler->events; event < sampler->events + sampler->count; event++) {
        fds_release(&event->link_fds);
        fds_release(&event->fds);
    }
    sampler->source.cpu_count = 0;
}

static void sampler_free(Source *source)
{
    Sampler *sampler = sampler_of(source);
    close_events(sampler);
    for (size_t i = 0; i < PMU_MAX_EVENTS; i++)
        pmu_targets_release(&sampler->events[i].targets);
    events_bpf__destroy(sampler->bpf);
    free(sampler);
}

static int open_object(void *context, BpfObject *ret)
{
    Sampler *sampler = context;
    events_bpf__destroy(sampler->bpf);
    if (!(sampler->bpf = events_bpf__open()))
        return -ENOMEM;
    sampler->bpf->rodata->period_ns = NS_PER_S / sampler->setup->options.frequency_hz;
    *ret =
        (BpfObject){sampler->bpf->skeleton, &sampler->bpf->rodata->settings, &sampler->bpf->bss->scope, WALK_MOST_NS};
    return 0;
}

/*
 * The kernel's own choice of a period follows bursts of a software event too slowly to weigh them rightly. An event is
 * pinned, since one that took turns on its counter would miss what came in between.
 */
static uint32_t prepare(struct perf_event_attr *attributes, IbsUnit ibs_unit, uint32_t frequency_hz)
{
    uint32_t flags = ibs_unit ? EVENT_IS_EXACT | EVENT_HAS_RAW : attributes->precise_ip ? EVENT_IS_EXACT : 0;
    attributes->pinned = 1;
    attributes->sample_type = (flags & EVENT_IS_EXACT ? PERF_SAMPLE_CALLCHAIN : 0) | (ibs_unit ? PERF_SAMPLE_RAW : 0);
    if (ibs_unit)
        attributes->sample_period = ibs_period_for(frequency_hz);
    else if (attributes->type == PERF_TYPE_SOFTWARE && !perf_counts_time(attributes)) {
        attributes->sample_period = attributes->freq ? 1 : attributes->sample_period ?: 1;
        attributes->freq = 0;
        flags |= EVENT_IS_DRAWN;
    } else if (!attributes->sample_period) {
        attributes->freq = 1;
        attributes->sample_freq = frequency_hz;
    }
    return flags;
}

static void define_events(Sampler *sampler)
{
    SCOPED(buffer_release) Buffer events = {0};
    for (size_t i = 0; i < sampler->count; i++) {
        const Sampled *event = &sampler->events[i];
        TypeEvent type = {{.kind = EVENT_TYPE, .time_ns = clock_monotonic_ns()},
                          (uint32_t)(sampler->first + i),
                          event->ibs_unit,
                          event->ibs_unit && ibs_cpu_has_errata(),
                          perf_counts_time(&event->targets.items->attributes),
                          0};
        event_append(&events, &type, sizeof type, event->name, strlen(event->name) + 1);
    }
    sampler->setup->deliver(sampler->setup->context, &events);
}

static uint64_t total_of(const Sampler *sampler, size_t offset, size_t index)
{
    return bpf_loader_sum_over_cpus(sampler->bpf->maps.cpus, offset + (sampler->first + index) * sizeof(__u64));
}

/* The kernel would turn a clock's frequency into a fixed period, which can be in step with periodic work. */
static int open_on_cpu(struct perf_event_attr attributes, int cpu)
{
    if (attributes.freq && perf_counts_time(&attributes)) {
        attributes.sample_period = TIMER_PERIOD_NS(attributes.sample_freq, chance_draw());
        attributes.freq = 0;
    }
    return perf_event_open(&attributes, -1, cpu, 0);
}

static int open_event(Sampler *sampler, size_t index, const CpuMask *chosen)
{
    Sampled *event = &sampler->events[index];
    event->runs_before = total_of(sampler, offsetof(EventTotals, runs), index);
    event->periods_before = total_of(sampler, offsetof(EventTotals, periods), index);
    ARRAY_EACH(target, &event->targets)
        ARRAY_EACH(cpu, &target->cpus) {
            if (!cpu_mask_has(chosen, *cpu)) {
                sampler->source.window_flags = WINDOW_SOME_CPUS;
                continue;
            }
            SCOPED(fd_close) int fd = open_on_cpu(target->attributes, *cpu);
            if (fd == -ENODEV)
                continue;
            SCOPED(fd_close)
            int link_fd =
                fd < 0 ? fd
                       : perf_event_attach(fd, bpf_program__fd(sampler->bpf->progs.on_event), sampler->first + index);
            if (link_fd < 0)
                return link_fd;
            if (ARRAY_PUSH(&event->fds, TAKE_FD(fd)) < 0 || ARRAY_PUSH(&event->link_fds, TAKE_FD(link_fd)) < 0)
                return -ENOMEM;
        }
    sampler->source.cpu_count = MAXIMUM(sampler->source.cpu_count, event->fds.count);
    return event->fds.count ? 0 : -ENODEV;
}

static int sampler_start(Source *source, Error *error)
{
    Sampler *sampler = sampler_of(source);
    if (!sampler->bpf)
        return 0;
    close_events(sampler);
    bpf_loader_set_cgroups(sampler->setup->loader, &sampler->bpf->bss->scope);
    define_events(sampler);
    CpuMask chosen = cpu_choice_resolve(&sampler->setup->options.cpus, sampler->setup->options.sysfs);
    source->window_flags = 0;
    for (size_t i = 0; i < sampler->count; i++) {
        int r = open_event(sampler, i, &chosen);
        if (r < 0)
            return event_explain(sampler->setup->options.sysfs, sampler->events[i].name, r, error);
    }
    return 0;
}

/* The kernel says nothing when it has no counter for an event, or drops its interrupts. Its count shows both. */
static void check_event(Sampler *sampler, size_t index)
{
    const Sampled *event = &sampler->events[index];
    uint64_t counted = 0, count;
    ARRAY_EACH(fd, &event->fds)
        if (read(*fd, &count, sizeof count) == sizeof count)
            counted += count;
        else
            error_format(&sampler->source.problem, 0,
                         "%s is not sampled, since no counter is free for it; choose fewer events, or stop the other "
                         "profiler",
                         event->name);
    uint64_t runs = total_of(sampler, offsetof(EventTotals, runs), index) - event->runs_before;
    uint64_t seen = total_of(sampler, offsetof(EventTotals, periods), index) - event->periods_before;
    if (!event->ibs_unit && runs >= CHECK_LEAST_RUNS * event->fds.count && seen < counted - counted / 5)
        error_format(&sampler->source.problem, 0,
                     "the kernel has dropped about %.0f%% of the samples of %s, so its profile is too low; give it a "
                     "longer period, or lower the frequency",
                     100 * (1 - share_of(seen, counted)), event->name);
}

static void sampler_flush(Source *source)
{
    Sampler *sampler = sampler_of(source);
    uint64_t now_ns = clock_monotonic_ns();
    if (now_ns < sampler->checked_ns + CHECK_INTERVAL_NS)
        return;
    sampler->checked_ns = now_ns;
    for (size_t i = 0; i < sampler->count; i++)
        if (sampler->events[i].targets.items->attributes.type != PERF_TYPE_SOFTWARE)
            check_event(sampler, i);
}

static void sampler_stop(Source *source)
{
    sampler_of(source)->checked_ns = 0;
    sampler_flush(source);
    close_events(sampler_of(source));
}

static void sampler_poll(Source *source, Throttle throttle)
{
    Sampler *sampler = sampler_of(source);
    if (!sampler->bpf)
        return;
    uint32_t allowance = sampler->setup->options.frequency_hz * ALLOWANCE_UNIT / throttle.thinning;
    __atomic_store_n(&sampler->bpf->data->thinning, throttle.thinning, __ATOMIC_RELAXED);
    __atomic_store_n(&sampler->bpf->data->allowance, allowance ?: 1, __ATOMIC_RELAXED);
    SCOPED(buffer_release) Buffer events = {0};
    losses_take(&events, source->kind->provides, LOSS_RING_FULL, &sampler->bpf->bss->lost_samples);
    outage_take(&events, source->kind->provides, &sampler->bpf->bss->outage);
    sampler->setup->deliver(sampler->setup->context, &events);
}

static void sampler_add_cost(const Source *source, SourceCost *cost)
{
    const Sampler *sampler = sampler_of(source);
    if (sampler->bpf)
        cost->sampling_ns += bpf_loader_sum_over_cpus(sampler->bpf->maps.cpus, offsetof(EventTotals, spent_ns));
}

/* Two names may come to one type, which would then count everything twice. */
static int check_distinct(const Sampler *sampler, const char *name, Error *error)
{
    EventType type, other;
    event_type_make(name, false, &type);
    for (size_t i = 0; i < sampler->count; i++) {
        event_type_make(sampler->events[i].name, false, &other);
        if (string_equal(type.name, other.name))
            return error_set(error, -EINVAL, "the events '%.200s' and '%.200s' are both %s; give only one",
                             sampler->events[i].name, name, type.name);
    }
    return 0;
}

/* An uncore event belongs to no task, and is counted instead. */
static int add_event(Sampler *sampler, const char *name, IbsUnit ibs_unit, Error *error)
{
    Sampled *event = &sampler->events[sampler->count];
    int r = check_distinct(sampler, name, error)
                ?: event_name_resolve(sampler->setup->options.sysfs, name, &event->targets, error);
    if (r < 0 || event->targets.items->is_uncore) {
        pmu_targets_release(&event->targets);
        return r;
    }
    event->name = name;
    event->ibs_unit = ibs_unit;
    sampler->count++;
    return 0;
}

static int add_events(Sampler *sampler, Error *error)
{
    const SourceOptions *options = &sampler->setup->options;
    if (sampler->source.kind == &source_ibs) {
        sampler->first = PMU_MAX_EVENTS;
        int r = add_event(sampler, "ibs_op//", IBS_UNIT_OP, error)
                    ?: add_event(sampler, "ibs_fetch//", IBS_UNIT_FETCH, error);
        return r != -ENODEV
                   ? r
                   : error_set(error, r,
                               "this machine has no IBS; it takes an AMD CPU, outside a virtual machine, with IBS "
                               "on in its firmware. Elsewhere, try --event cycles:pp");
    }
    if (options->events.count > PMU_MAX_EVENTS)
        return error_set(error, -EINVAL, "at most %d events can be chosen", PMU_MAX_EVENTS);
    int r = 0;
    for (size_t i = 0; i < options->events.count && r == 0; i++)
        r = add_event(sampler, options->events.items[i], IBS_UNIT_NONE, error);
    return r;
}

static int open_sampler(const SourceKind *kind, const SourceSetup *setup, Source **ret, Error *error)
{
    Sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return error_memory(error);
    sampler->source = (Source){.kind = kind, .complete_ns = UINT64_MAX};
    sampler->setup = setup;
    int r = add_events(sampler, error);
    if (r == 0 && sampler->count)
        r = perf_event_check_frequency(setup->options.frequency_hz, error)
                ?: bpf_loader_load(setup->loader, open_object, sampler, error);
    if (r < 0) {
        sampler_free(&sampler->source);
        return r;
    }
    for (size_t i = 0; i < sampler->count; i++)
        ARRAY_EACH(target, &sampler->events[i].targets)
            sampler->bpf->bss->event_flags[sampler->first + i] =
                prepare(&target->attributes, sampler->events[i].ibs_unit, setup->options.frequency_hz);
    if (sampler->bpf)
        sampler->bpf->data->allowance = setup->options.frequency_hz * ALLOWANCE_UNIT;
    *ret = &sampler->source;
    return 0;
}

static int events_open(const SourceSetup *setup, Source **ret, Error *error)
{
    return open_sampler(&source_events, setup, ret, error);
}

static int ibs_open(const SourceSetup *setup, Source **ret, Error *error)
{
    return open_sampler(&source_ibs, setup, ret, error);
}

static RingNeed events_ring_need(const SourceOptions *options)
{
    return (RingNeed){(uint32_t)options->events.count, options->events.count > 0};
}

/* One for ops, and one for fetches. */
static RingNeed ibs_ring_need(UNUSED const SourceOptions *options)
{
    return (RingNeed){.timers = 2};
}

#define SAMPLER_CALLBACKS                                                                                              \
    .bpf_use = BPF_USE_NEEDED, .start = sampler_start, .stop = sampler_stop, .poll = sampler_poll,                     \
    .flush = sampler_flush, .add_cost = sampler_add_cost, .free = sampler_free

const SourceKind source_events = {.provides = SOURCE_BIT(SOURCE_PMU),
                                  .handler = &event_sample_handler,
                                  .ring_need = events_ring_need,
                                  .open = events_open,
                                  SAMPLER_CALLBACKS};
const SourceKind source_ibs = {
    .provides = SOURCE_BIT(SOURCE_IBS), .ring_need = ibs_ring_need, .open = ibs_open, SAMPLER_CALLBACKS};
