/* The gpu source: a thread that polls the drivers and, where there is BPF, the hooks on the GPU's tracepoints. */
#include <sys/eventfd.h>

#include "source/gpu/drivers.h"
#include "source/gpu/gpu_time.h"
#include "source/gpu/hooks.h"

extern const SourceKind source_gpu;

#define NO_GPU "no GPU was found"

/* Windows do not wait longer than this for a driver. */
#define TIMEOUT_US (2 * 1000 * 1000)

/* The tracepoints of a module come with it. */
#define HOOK_INTERVAL_NS NS_PER_MINUTE

typedef struct GpuSource {
    Source source;
    const SourceSetup *setup;
    GpuWatch *watch;
    GpuHooks *hooks; /* NULL until there is a GPU, and without BPF */
    sd_event_source *notice, *timeout;
    uint64_t hooked_ns, flushed_ns;
    bool has_gpu, lacks_hooks, is_slow, is_stopped;
} GpuSource;

static GpuSource *gpu_of(const Source *source)
{
    return CONTAINER_OF(source, GpuSource, source);
}

static void gpu_free(Source *source)
{
    GpuSource *gpu = gpu_of(source);
    sd_event_source_disable_unref(gpu->notice);
    sd_event_source_disable_unref(gpu->timeout);
    gpu_hooks_free(gpu->hooks);
    gpu_watch_free(gpu->watch);
    free(gpu);
}

static void note_hook_result(GpuSource *gpu, int result, const Error *error)
{
    gpu->source.problem.message[0] = '\0';
    if (result < 0 && result != -ENOENT)
        error_format(&gpu->source.problem, 0, "gpu_time and gpu_wait are %s: %s", gpu->hooks ? "incomplete" : "off",
                     error->message);
}

static void load_hooks(GpuSource *gpu)
{
    const SourceSetup *setup = gpu->setup;
    Error error = *setup->loader_problem;
    int r = -EPERM;
    if (setup->loader)
        r = gpu_hooks_open(setup, gpu->watch, &gpu->hooks, &error);
    gpu->lacks_hooks = r < 0 && r != -ENOENT && r != -ENODEV;
    note_hook_result(gpu, r, &error);
}

/* The hooks were loaded with the source, unless their driver has turned up since. */
static void hook(GpuSource *gpu)
{
    gpu->hooked_ns = clock_monotonic_ns();
    if (!gpu->has_gpu || gpu->lacks_hooks || gpu->is_stopped)
        return;
    if (!gpu->hooks)
        load_hooks(gpu);
    if (!gpu->hooks)
        return;
    Error error;
    note_hook_result(gpu, gpu_hooks_attach(gpu->hooks, &error), &error);
}

static void describe(GpuSource *gpu)
{
    Error *note = &gpu->source.note;
    if (gpu_watch_describe(gpu->watch, note) && !EXCHANGE(gpu->has_gpu, true))
        hook(gpu);
    if (!note->message[0])
        error_format(note, 0, NO_GPU);
}

static void deliver(GpuSource *gpu)
{
    SCOPED(buffer_release) Buffer events = {0};
    for (uint32_t next = 0; gpu_watch_take(gpu->watch, &next, &events); buffer_clear(&events))
        gpu->setup->deliver(gpu->setup->context, &events);
    if (gpu->hooks)
        gpu_hooks_flush(gpu->hooks, &events);
    gpu->setup->deliver(gpu->setup->context, &events);
    describe(gpu);
}

static void catch_up(GpuSource *gpu, bool is_slow)
{
    gpu->is_slow = is_slow;
    sd_event_source_set_enabled(gpu->timeout, SD_EVENT_OFF);
    deliver(gpu);
    if (EXCHANGE(gpu->source.complete_ns, UINT64_MAX) != UINT64_MAX)
        gpu->setup->on_progress(gpu->setup->context);
}

static int on_notice(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context)
{
    GpuSource *gpu = context;
    eventfd_read(fd, &(eventfd_t){0});
    if (!gpu->is_stopped || !gpu_watch_is_behind(gpu->watch, true))
        catch_up(gpu, false);
    return 0;
}

static int on_timeout(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    catch_up(context, true);
    return 0;
}

static int start_watch(GpuSource *gpu)
{
    const SourceSetup *setup = gpu->setup;
    const SourceOptions *options = &setup->options;
    bool follows_windows = options->is_quiet && !options->is_recording;
    GpuWatchOptions watch = {
        options->sysfs,
        &options->gpu.counters,
        setup->scope,
        setup->jobs,
        (uint64_t)MAXIMUM(NS_PER_S / options->gpu.frequency_hz, follows_windows ? setup->windows->length_ns : 0),
        options->is_recording};
    return gpu_watch_start(&watch, &gpu->watch);
}

static int listen_to_watch(GpuSource *gpu)
{
    sd_event *loop = gpu->setup->loop;
    int r = sd_event_add_io(loop, &gpu->notice, gpu_watch_fd(gpu->watch), EPOLLIN, on_notice, gpu);
    if (r < 0)
        return r;
    return sd_event_add_time(loop, &gpu->timeout, CLOCK_MONOTONIC, UINT64_MAX, 0, on_timeout, gpu);
}

/* By default it waits for a GPU to turn up. One that was asked for by name has to be there. */
static int gpu_open(const SourceSetup *setup, Source **ret, Error *error)
{
    bool has_gpu = gpu_drivers_are_present(setup->options.sysfs);
    if (!has_gpu && !sources_have(setup->options.optional, SOURCE_GPU))
        return error_set(error, -ENODEV,
                         NO_GPU ": no /dev/kgsl-3d0, no /dev/mali0, no card in %s/class/drm and no NVIDIA driver; load "
                                "its driver, let the container have the device, or leave gpu out of --sources",
                         setup->options.sysfs);
    int r = gpu_drivers_check_counters(&setup->options.gpu.counters, error);
    if (r < 0)
        return r;
    GpuSource *gpu = malloc(sizeof *gpu);
    if (!gpu)
        return error_memory(error);
    *gpu = (GpuSource){.source = {.kind = &source_gpu, .complete_ns = UINT64_MAX}, .setup = setup, .has_gpu = has_gpu};
    if ((r = start_watch(gpu)) < 0) {
        gpu_free(&gpu->source);
        return error_set(error, r, "cannot start its thread: %m; check the limits on threads and open files");
    }
    if (has_gpu)
        load_hooks(gpu);
    *ret = &gpu->source;
    return 0;
}

static int gpu_start(Source *source, Error *error)
{
    GpuSource *gpu = gpu_of(source);
    if (!gpu->notice && listen_to_watch(gpu) < 0)
        return error_memory(error);
    gpu_watch_set_scope(gpu->watch, gpu->setup->scope);
    hook(gpu);
    return 0;
}

/* A window is held back only while a poll that it needs is under way. */
static void gpu_flush(Source *source)
{
    GpuSource *gpu = gpu_of(source);
    uint64_t last_ns = EXCHANGE(gpu->flushed_ns, clock_monotonic_ns());
    if (gpu_watch_is_behind(gpu->watch, gpu->is_stopped) && !gpu->is_slow && source->complete_ns == UINT64_MAX) {
        source->complete_ns = last_ns ?: gpu->hooked_ns;
        sd_event_source_set_time_relative(gpu->timeout, TIMEOUT_US);
        sd_event_source_set_enabled(gpu->timeout, SD_EVENT_ONESHOT);
    }
    deliver(gpu);
}

static void gpu_stop(Source *source)
{
    GpuSource *gpu = gpu_of(source);
    gpu->is_stopped = true;
    if (gpu->hooks)
        gpu_hooks_detach(gpu->hooks);
    gpu_flush(source);
}

static void gpu_poll(Source *source, Throttle throttle)
{
    GpuSource *gpu = gpu_of(source);
    describe(gpu);
    if (clock_monotonic_ns() >= gpu->hooked_ns + HOOK_INTERVAL_NS)
        hook(gpu);
    if (gpu->hooks)
        gpu_hooks_set_throttle(gpu->hooks, throttle);
}

static void gpu_add_cost(const Source *source, SourceCost *cost)
{
    const GpuSource *gpu = gpu_of(source);
    cost->daemon_ns += gpu_watch_spent_ns(gpu->watch);
    cost->sampling_ns += gpu->hooks ? gpu_hooks_spent_ns(gpu->hooks) : 0;
}

static void gpu_list_problems(const Source *source, StringArray *problems)
{
    gpu_watch_list_problems(gpu_of(source)->watch, problems);
}

const SourceKind source_gpu = {
    .provides = SOURCE_BIT(SOURCE_GPU),
    .handler = &gpu_time_handler,
    .bpf_use = BPF_USE_IF_POSSIBLE,
    .open = gpu_open,
    .start = gpu_start,
    .stop = gpu_stop,
    .poll = gpu_poll,
    .flush = gpu_flush,
    .add_cost = gpu_add_cost,
    .list_problems = gpu_list_problems,
    .free = gpu_free,
};
