#include "source/collector.h"

#include <fcntl.h>

#include "base/log.h"
#include "source/capture.h"
#include "source/inspector.h"
#include "source/sideband.h"

#define TICK_US (500 * 1000)
#define TICK_SLACK_US (50 * 1000)

/* One CPU's unfinished record holds back the finished ones behind it, so the side-band stays this far behind the ring.
 */
#define MARGIN_NS (20 * NS_PER_MS)

struct Collector {
    Tracker *tracker;
    Scope scope;
    SourceSetup setup;
    ARRAY(Source *) sources;
    Walker *walker;
    Error walker_problem;
    Sideband *sideband;
    uint64_t sideband_drained_ns;
    Inspector *inspector;
    Capture *capture;
    sd_event_source *timer;
    Error problem;
    uint64_t spent_ns; /* on the event loop */
};

/* A sample may have the inspector send an image, which a replay needs first. An image's descriptor is used up. */
static void feed(Collector *collector, const Event *event, int fd)
{
    bool is_sample = event->kind == EVENT_SAMPLE;
    if (collector->capture && !is_sample)
        capture_write(collector->capture, event, fd);
    tracker_feed(collector->tracker, event, fd);
    if (collector->capture && is_sample)
        capture_write(collector->capture, event, -1);
}

static void drain_sideband(Collector *collector)
{
    collector->sideband_drained_ns = clock_monotonic_ns();
    sideband_drain(collector->sideband);
}

static void feed_sideband(Collector *collector, uint64_t until_ns)
{
    for (const Event *event; (event = sideband_next(collector->sideband, until_ns));)
        feed(collector, event, -1);
}

/* Whatever a thread did before its sample was taken is in a side-band ring by then. */
static void on_sample(void *context, const SampleRecord *sample)
{
    Collector *collector = context;
    if (sample->header.time_ns > collector->sideband_drained_ns)
        drain_sideband(collector);
    feed_sideband(collector, sample->header.time_ns);
    if (sample->flags & SAMPLE_USER && sideband_recover(collector->sideband, sample->pid, sample->tid)) {
        TaskEvent forget = {{sizeof forget, EVENT_FORGET, sample->header.time_ns}, .pid = sample->pid};
        feed(collector, &forget.header, -1);
    }
    feed(collector, &sample->header, -1);
}

/* Returns the time up to which the samples are in. */
static uint64_t drain(Collector *collector)
{
    drain_sideband(collector);
    uint64_t now_ns = collector->sideband_drained_ns;
    ARRAY_EACH(source, &collector->sources)
        (*source)->kind->drain(*source);
    feed_sideband(collector, now_ns - MARGIN_NS);
    return now_ns;
}

static int on_ready(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context)
{
    Collector *collector = context;
    uint64_t began_ns = clock_thread_ns();
    drain(collector);
    collector->spent_ns += clock_thread_ns() - began_ns;
    return 0;
}

/* A scan is judged by whether the process exec'd during it, so the table has to be that far. */
static void on_answer(void *context, const Event *event, int fd)
{
    Collector *collector = context;
    if (event->kind == EVENT_SCAN) {
        drain(collector);
        feed_sideband(collector, event->time_ns);
    }
    feed(collector, event, fd);
}

static int start_sources(Collector *collector, Error *error)
{
    int r = 0;
    for (size_t i = 0; i < collector->sources.count && r >= 0; i++)
        r = collector->sources.items[i]->kind->start(collector->sources.items[i], error);
    return r;
}

static void follow_changes(Collector *collector)
{
    bool changed = scope_follow_cgroups(&collector->scope) || collector->problem.message[0];
    ARRAY_EACH(source, &collector->sources)
        changed |= EXCHANGE((*source)->cpus_changed, false);
    if (!changed)
        return;

    Error error = {""};
    int r = sideband_reopen(collector->sideband, &error);
    if ((start_sources(collector, &error) < 0 || r < 0) && !collector->problem.message[0])
        log_error("%s", error.message);
    collector->problem = error;
}

void collector_poll(Collector *collector)
{
    TickEvent tick = {.header = {.size = sizeof tick, .kind = EVENT_TICK, .time_ns = drain(collector)}};
    /* Read together, so that a pause between the two does not look like a step of the wall clock. */
    uint64_t before_ns, after_ns;
    do {
        before_ns = clock_monotonic_ns();
        tick.wall_ns = clock_wall_ns();
        after_ns = clock_monotonic_ns();
    } while (after_ns - before_ns > 10 * NS_PER_MS);
    tick.wall_ns -= (int64_t)(after_ns - tick.header.time_ns);

    ARRAY_EACH(source, &collector->sources)
        tick.lost_samples += EXCHANGE((*source)->lost_samples, 0);
    feed(collector, &tick.header, -1);
}

static int on_timer(sd_event_source *timer, UNUSED uint64_t usec, void *context)
{
    sd_event_source_set_time_relative(timer, TICK_US);
    sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
    Collector *collector = context;
    uint64_t began_ns = clock_thread_ns();
    follow_changes(collector);
    collector_poll(collector);
    collector->spent_ns += clock_thread_ns() - began_ns;
    return 0;
}

static int copy_scope(const Scope *from, Scope *to)
{
    to->cgroup_paths = from->cgroup_paths;
    ARRAY_EACH(pid, &from->pids)
        if (ARRAY_PUSH(&to->pids, *pid) < 0)
            return -ENOMEM;
    ARRAY_EACH(fd, &from->cgroup_fds) {
        SCOPED(fd_close) int copy = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
        if (copy < 0 || ARRAY_PUSH(&to->cgroup_fds, TAKE_FD(copy)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int open_source(Collector *collector, const SourceKind *kind, Error *error)
{
    Source **place = &collector->sources.items[collector->sources.count];
    int r = kind->open(&collector->setup, place, error);
    /* A verifier may refuse the walker and accept the rest. */
    if (r < 0 && collector->walker && !collector->sources.count) {
        collector->setup.walker = NULL;
        walker_free(TAKE(collector->walker));
        error_format(&collector->walker_problem, r, "the kernel refuses the in-kernel walker (%m)");
        r = kind->open(&collector->setup, place, error);
    }
    if (r < 0)
        return error_set(error, r, "source %s: %s", kind->name, error->message);
    collector->sources.count++;
    return 0;
}

static int start(Collector *collector, const CollectorOptions *options, Error *error)
{
    int r = scope_check(options->scope, error);
    if (r < 0)
        return r;
    collector->inspector = inspector_new(options->readers, on_answer, collector);
    if (!collector->inspector || copy_scope(options->scope, &collector->scope) < 0 ||
        ARRAY_RESERVE(&collector->sources, source_kind_count) < 0 ||
        sd_event_add_time_relative(options->loop, &collector->timer, CLOCK_MONOTONIC, TICK_US, TICK_SLACK_US, on_timer,
                                   collector) < 0)
        return error_memory(error);

    if (options->walker.mode != UNWIND_MODE_COPY && (r = walker_open(options->walker, &collector->walker)) < 0)
        error_format(&collector->walker_problem, r, "there is no memory for the in-kernel walker's pool (%m)");
    collector->setup.walker = collector->walker;
    for (size_t i = 0; i < source_kind_count; i++)
        if (options->sources >> i & 1 && (r = open_source(collector, source_kinds[i], error)) < 0)
            return r;
    r = sideband_open(options->loop, &collector->scope, on_ready, collector, &collector->sideband, error);
    if (r < 0 || (options->capture_path && (r = capture_create(options->capture_path, &collector->capture, error)) < 0))
        return r;

    tracker_set_host(collector->tracker, inspector_host(collector->inspector),
                     collector->walker ? &collector->walker->pool : NULL);
    inspector_send_images(collector->inspector);
    collector_poll(collector);
    return start_sources(collector, error);
}

int collector_start(const CollectorOptions *options, Collector **ret, Error *error)
{
    Collector *collector = calloc(1, sizeof *collector);
    if (!collector)
        return error_memory(error);
    collector->tracker = options->tracker;
    collector->setup =
        (SourceSetup){options->loop, &collector->scope, NULL, options->frequency_hz, on_ready, on_sample, collector};
    int r = start(collector, options, error);
    if (r < 0) {
        collector_free(collector);
        return r;
    }
    *ret = collector;
    return 0;
}

void collector_stop(Collector *collector)
{
    ARRAY_EACH(source, &collector->sources)
        (*source)->kind->stop(*source);
    collector->timer = sd_event_source_disable_unref(collector->timer);
    drain(collector);
    feed_sideband(collector, UINT64_MAX);
    collector_poll(collector);
}

void collector_free(Collector *collector)
{
    if (!collector)
        return;
    tracker_set_host(collector->tracker, NULL, NULL);
    sd_event_source_disable_unref(collector->timer);
    ARRAY_EACH(source, &collector->sources)
        (*source)->kind->free(*source);
    array_release(&collector->sources);
    walker_free(collector->walker);
    sideband_free(collector->sideband);
    inspector_free(collector->inspector);
    capture_free(collector->capture);
    array_release(&collector->scope.pids);
    fds_release(&collector->scope.cgroup_fds);
    free(collector);
}

const Source *collector_source(const Collector *collector, size_t index)
{
    return index < collector->sources.count ? collector->sources.items[index] : NULL;
}

const WalkPool *collector_pool(const Collector *collector)
{
    return collector->walker ? &collector->walker->pool : NULL;
}

CollectorCost collector_cost(const Collector *collector)
{
    CollectorCost cost = {
        .daemon_ns = collector->spent_ns + inspector_spent_ns(collector->inspector),
        .kernel_bytes = sideband_memory(collector->sideband) + (collector->walker ? collector->walker->pool.size : 0),
    };
    ARRAY_EACH(source, &collector->sources) {
        cost.bpf_ns += (*source)->kind->spent_ns(*source);
        cost.kernel_bytes += (*source)->memory_bytes;
    }
    return cost;
}

void collector_thin(Collector *collector, uint32_t thinning)
{
    ARRAY_EACH(source, &collector->sources)
        (*source)->kind->thin(*source, thinning);
}

void collector_list_problems(const Collector *collector, StringArray *problems)
{
    Error walker;
    error_format(&walker, 0,
                 "%s, so stacks end after 64 KiB; --log-level debug shows why, and --unwind copy accepts it",
                 collector->walker_problem.message);
    if (collector->walker_problem.message[0])
        strings_push(problems, walker.message);
    if (collector->problem.message[0])
        strings_push(problems, collector->problem.message);
    ARRAY_EACH(source, &collector->sources)
        if ((*source)->missed_tasks)
            strings_push(
                problems,
                "some processes in the scope are not sampled, since the kernel could not mark them; use --cgroup");
    scope_list_absent(&collector->scope, problems);
}
