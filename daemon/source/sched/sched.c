/*
 * The wakeups and offcpu sources, which share the hooks of bpf/sched.bpf.c.
 *
 * The sched_waking hook records the cause with the woken thread, and decides at random whether to take stacks. If not,
 * the sched_switch hook that brings the thread in counts the wakeup in a map. Otherwise a record goes through the ring,
 * usually from a third hook that runs as the thread resumes and so has its stack. waits.c makes samples of both.
 *
 * A flush reads that map, and then runs a task scan on a reader thread. The scan tells what no switch does: run time,
 * and the waits that still go on. Only when it has ended is the source complete up to the time of the flush.
 *
 *                    start                     the scan ends
 *   SCHED_OPENED ------------> SCHED_SCANNING ---------------> SCHED_WATCHING
 *                                ^   |    ^------- flush ---------'   |
 *           the budget allows it |   | no end in 10 s                 | the budget is used up, or stop
 *                                |   v                                v
 *                                | SCHED_STUCK <-- no end in 10 s -- SCHED_LAST_SCAN
 *                                |   | the scan ends                  | the scan ends
 *                                |   v                                |
 *                              SCHED_PAUSED <-------------------------'
 */
#include <assert.h>
#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/log.h"
#include "source/kernel/losses.h"
#include "source/sched/hooks.h"
#include "source/sched/pacer.h"
#include "source/sched/task_scan.h"
#include "source/sched/waits.h"
#include "source/sched/wakeup_counts.h"
#include "source/source.h"

#include "sched.skel.h"

extern const SourceKind source_sched;

/* A walk may hold one of the scheduler's locks. */
#define WALK_MOST_NS (200 * NS_PER_US)

/* Less than a window waits for its data. */
#define TASK_SCAN_STUCK_NS (10 * NS_PER_S)

/* What the kernel takes for an entry of a hash map, beside its key and value. */
#define ENTRY_BYTES 64

#define SOURCES_OF_SCHEDULER (SOURCE_BIT(SOURCE_WAKEUPS) | SOURCE_BIT(SOURCE_OFFCPU))

typedef enum SchedState {
    SCHED_OPENED,
    SCHED_SCANNING,
    SCHED_WATCHING,
    SCHED_LAST_SCAN, /* the hooks stay on until it has told of the threads that are blocked */
    SCHED_STUCK,     /* the hooks are off, and a scan is blocked on some process's memory */
    SCHED_PAUSED,
} SchedState;

typedef enum SchedGoal {
    GOAL_WATCH,
    GOAL_PAUSE,
    GOAL_STOP, /* for good */
} SchedGoal;

typedef struct SchedSource {
    Source source;
    const SourceSetup *setup;
    SourceSet sources;
    struct sched_bpf *bpf;
    SchedHooks hooks;
    Error hook_problem;
    int free_link_fd;
    WakeupCounts counts;
    Pacer pacer;

    TaskScan *task_scan;
    uint64_t task_scan_began_ns, task_scan_cpu_ns;
    SchedState state;
    SchedGoal goal;
    bool wants_flush;
} SchedSource;

static SchedSource *sched_of(const Source *source)
{
    return CONTAINER_OF(source, SchedSource, source);
}

static void sched_free(Source *source)
{
    SchedSource *sched = sched_of(source);
    task_scan_cancel(sched->task_scan);
    sched_hooks_detach(&sched->hooks, sched->setup->readers);
    fd_close(&sched->free_link_fd);
    wakeup_counts_release(&sched->counts);
    sched_bpf__destroy(sched->bpf);
    free(sched);
}

static int open_object(void *context, BpfObject *ret)
{
    SchedSource *sched = context;
    sched_bpf__destroy(sched->bpf);
    if (!(sched->bpf = sched_bpf__open()))
        return -ENOMEM;
    sched->bpf->rodata->sched = (SchedSettings){
        .window_ns = (uint64_t)sched->setup->windows->length_ns,
        .counts_wakeups = sources_have(sched->sources, SOURCE_WAKEUPS),
        .times_waits = sources_have(sched->sources, SOURCE_OFFCPU),
        .is_recording = sched->setup->options.is_recording,
    };
    sched_hooks_choose(sched->bpf);
    *ret = (BpfObject){sched->bpf->skeleton, &sched->bpf->rodata->settings, &sched->bpf->bss->scope, WALK_MOST_NS};
    return 0;
}

static int prepare(SchedSource *sched, Error *error)
{
    int r = bpf_loader_load(sched->setup->loader, open_object, sched, error);
    if (r < 0)
        return r;
    struct sched_bpf *bpf = sched->bpf;
    sched->free_link_fd = bpf_raw_tracepoint_open(NULL, bpf_program__fd(bpf->progs.on_task_free));
    if (sched->free_link_fd < 0 || !(bpf->links.task_scan = bpf_program__attach_iter(bpf->progs.task_scan, NULL)))
        return bpf_loader_explain(error, -errno, "attach");
    return 0;
}

static int sched_open(const SourceSetup *setup, Source **ret, Error *error)
{
    SchedSource *sched = malloc(sizeof *sched);
    if (!sched)
        return error_memory(error);
    *sched = (SchedSource){
        .source = {.kind = &source_sched, .is_paused = true, .complete_ns = clock_monotonic_ns()},
        .setup = setup,
        .sources = setup->options.wanted & source_sched.provides,
        .free_link_fd = -1,
        .pacer = pacer_begin(setup->options.frequency_hz, (size_t)sysconf(_SC_NPROCESSORS_ONLN), clock_monotonic_ns()),
    };
    int r = prepare(sched, error);
    if (r < 0) {
        sched_free(&sched->source);
        return r;
    }
    *ret = &sched->source;
    return 0;
}

static void report_losses(SchedSource *sched)
{
    static const struct {
        SourceSet sources;
        Loss loss;
    } meanings[SCHED_LOSS_COUNT] = {
        [LOST_WAKEUP_RECORD] = {SOURCE_BIT(SOURCE_WAKEUPS), LOSS_RING_FULL},
        [LOST_WAKEUP_ENTRY] = {SOURCE_BIT(SOURCE_WAKEUPS), LOSS_MAP_FULL},
        [LOST_WAIT_RECORD] = {SOURCE_BIT(SOURCE_OFFCPU), LOSS_RING_FULL},
        [LOST_THREAD_ENTRY] = {SOURCES_OF_SCHEDULER, LOSS_MAP_FULL},
        [LOST_EVENT_RECORD] = {SOURCE_BIT(SOURCE_EVENTS), LOSS_RING_FULL},
        [LOST_HOOK_RUN] = {SOURCES_OF_SCHEDULER | SOURCE_BIT(SOURCE_EVENTS), LOSS_UNSEEN},
    };
    SCOPED(buffer_release) Buffer events = {0};
    for (SchedLoss loss = 0; loss < SCHED_LOSS_COUNT; loss++)
        losses_take(&events, meanings[loss].sources & (sched->sources | SOURCE_BIT(SOURCE_EVENTS)), meanings[loss].loss,
                    &sched->bpf->bss->totals.lost[loss]);
    outage_take(&events, sched->sources, &sched->bpf->bss->totals.outage);
    sched->setup->deliver(sched->setup->context, &events);
}

static void read_counts(SchedSource *sched)
{
    SCOPED(buffer_release) Buffer events = {0};
    if (sources_have(sched->sources, SOURCE_WAKEUPS))
        wakeup_counts_read(&sched->counts, bpf_map__fd(sched->bpf->maps.counts), sched->bpf->rodata->sched.window_ns,
                           &events);
    sched->setup->deliver(sched->setup->context, &events);
    report_losses(sched);
}

static void on_task_scan_done(void *context, int result, uint64_t cpu_ns);

static bool has_hooks(SchedState state)
{
    return state == SCHED_SCANNING || state == SCHED_WATCHING || state == SCHED_LAST_SCAN;
}

/* Every change of state goes through here. */
static void set_state(SchedSource *sched, SchedState state)
{
    static const unsigned successors[] = {
        [SCHED_OPENED] = 1u << SCHED_SCANNING | 1u << SCHED_PAUSED,
        [SCHED_SCANNING] = 1u << SCHED_WATCHING | 1u << SCHED_STUCK,
        [SCHED_WATCHING] = 1u << SCHED_SCANNING | 1u << SCHED_LAST_SCAN,
        [SCHED_LAST_SCAN] = 1u << SCHED_PAUSED | 1u << SCHED_STUCK,
        [SCHED_STUCK] = 1u << SCHED_PAUSED,
        [SCHED_PAUSED] = 1u << SCHED_SCANNING | 1u << SCHED_PAUSED,
    };
    assert(successors[sched->state] & 1u << state);
    bool takes_hooks_off = has_hooks(sched->state) && !has_hooks(state);
    sched->state = state;
    sched->source.is_paused = !has_hooks(state);
    if (sched->source.is_paused)
        sched->source.complete_ns = UINT64_MAX;
    if (!takes_hooks_off)
        return;
    log_debug("taking the scheduler's hooks off");
    sched_hooks_detach(&sched->hooks, sched->setup->readers);
    read_counts(sched);
}

static void end_task_scan(SchedSource *sched, int result)
{
    sched->task_scan = NULL;
    sched->source.problem = sched->hook_problem;
    if (result < 0)
        error_format(&sched->source.problem, result,
                     "run times, and waits that go on, are late: cannot go through the tasks (%m)");
    if (sched->bpf->bss->control.task_scan_ns)
        sched->source.complete_ns = sched->task_scan_began_ns;
    set_state(sched, sched->state == SCHED_SCANNING ? SCHED_WATCHING : SCHED_PAUSED);
}

/* Nothing can be flushed until it returns, so the time until then becomes a gap, and it tells nothing more. */
static void give_up_task_scan(SchedSource *sched)
{
    sched->bpf->bss->control.task_scan_ns = 0;
    set_state(sched, SCHED_STUCK);
    error_format(&sched->source.problem, 0,
                 "wakeups and waits are not watched while a process's memory cannot be read; look for one in state D, "
                 "or leave out the source offcpu");
}

typedef enum ScanPurpose {
    SCAN_TO_MEET, /* so that threads which never run are known */
    SCAN_TO_FLUSH,
} ScanPurpose;

static void begin_task_scan(SchedSource *sched, SchedState state, ScanPurpose purpose)
{
    assert(!sched->task_scan);
    set_state(sched, state);
    sched->task_scan_began_ns = clock_monotonic_ns();
    sched->bpf->bss->control.task_scan_ns = purpose == SCAN_TO_FLUSH ? sched->task_scan_began_ns : 0;
    if (purpose == SCAN_TO_FLUSH)
        read_counts(sched);
    int r = task_scan_start(sched->setup->readers, bpf_link__fd(sched->bpf->links.task_scan), on_task_scan_done, sched,
                            &sched->task_scan);
    if (r < 0)
        end_task_scan(sched, r);
}

static void steer(SchedSource *sched)
{
    SchedControl *control = &sched->bpf->bss->control;
    pacer_steer(&sched->pacer, control);
    control->window_end_ns = window_queue_end_after(sched->setup->windows, clock_monotonic_ns());
}

static int attach_hooks(SchedSource *sched, Error *error)
{
    steer(sched);
    sched->bpf->bss->control.watch++;
    int r = sched_hooks_attach(&sched->hooks, sched->bpf, &sched->hook_problem, error);
    if (r < 0) {
        sched_hooks_detach(&sched->hooks, sched->setup->readers);
        error_format(&sched->source.problem, 0, "source %s: %s", sources_format(sched->sources).text, error->message);
        sched->goal = GOAL_STOP;
        set_state(sched, SCHED_PAUSED);
        *error = sched->source.problem;
        return r;
    }
    sched->source.problem = sched->hook_problem;
    log_debug("the scheduler's hooks are on");
    sched->source.complete_ns = clock_monotonic_ns();
    begin_task_scan(sched, SCHED_SCANNING, SCAN_TO_MEET);
    return 0;
}

/* Takes the next step towards the goal, unless a task scan is still on its way. */
static void advance(SchedSource *sched)
{
    if (sched->state == SCHED_OPENED)
        sched->source.complete_ns = UINT64_MAX;
    else if (sched->state == SCHED_PAUSED && sched->goal == GOAL_WATCH)
        attach_hooks(sched, &(Error){""});
    else if (sched->state == SCHED_WATCHING && (sched->wants_flush || sched->goal != GOAL_WATCH)) {
        sched->wants_flush = false;
        begin_task_scan(sched, sched->goal == GOAL_WATCH ? SCHED_SCANNING : SCHED_LAST_SCAN, SCAN_TO_FLUSH);
    }
}

static void on_task_scan_done(void *context, int result, uint64_t cpu_ns)
{
    SchedSource *sched = context;
    sched->task_scan_cpu_ns += cpu_ns;
    end_task_scan(sched, result);
    advance(sched);
    sched->setup->on_progress(sched->setup->context);
}

static int sched_start(Source *source, Error *error)
{
    SchedSource *sched = sched_of(source);
    bpf_loader_set_cgroups(sched->setup->loader, &sched->bpf->bss->scope);
    source->cpu_count = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    if (sched->state != SCHED_OPENED)
        return 0;
    int r = attach_hooks(sched, error);
    bool is_required = sched->sources & ~sched->setup->options.optional;
    return is_required ? r : 0;
}

static void sched_stop(Source *source)
{
    sched_of(source)->goal = GOAL_STOP;
    advance(sched_of(source));
}

static void sched_flush(Source *source)
{
    sched_of(source)->wants_flush = !source->is_paused;
    /* The rest waits for the running task scan, but a handover needs the counts parted here. */
    if (sched_of(source)->task_scan && !source->is_paused)
        read_counts(sched_of(source));
    advance(sched_of(source));
}

static void sched_poll(Source *source, Throttle throttle)
{
    SchedSource *sched = sched_of(source);
    uint64_t now_ns = clock_monotonic_ns();
    if (!sched->setup->options.is_recording && !source->is_paused)
        pacer_update(&sched->pacer, now_ns, &sched->bpf->bss->totals, throttle.thinning);
    if (!source->is_paused)
        sched_hooks_poll(&sched->hooks, sched->bpf, now_ns);
    steer(sched);
    report_losses(sched);
    if (sched->task_scan && !source->is_paused && now_ns > sched->task_scan_began_ns + TASK_SCAN_STUCK_NS)
        give_up_task_scan(sched);
    if (sched->goal != GOAL_STOP)
        sched->goal = throttle.pauses_hooks ? GOAL_PAUSE : GOAL_WATCH;
    advance(sched);
}

static void sched_add_cost(const Source *source, SourceCost *cost)
{
    const SchedSource *sched = sched_of(source);
    const struct sched_bpf *bpf = sched->bpf;
    cost->hooks_ns += bpf_loader_sum_over_cpus(bpf->maps.cpus, offsetof(SchedCost, spent_ns));
    cost->daemon_ns += sched->task_scan_cpu_ns;
    cost->kernel_bytes += bpf->bss->totals.threads * (bpf_map__value_size(bpf->maps.threads) + ENTRY_BYTES) +
                          sched->counts.entries * (sizeof(WakeupKey) + sizeof(WakeupCount) + ENTRY_BYTES);
}

const SourceKind source_sched = {
    .provides = SOURCES_OF_SCHEDULER,
    .handler = &wait_handler,
    .ring_need = ring_need_for_bursts,
    .bpf_use = BPF_USE_NEEDED,
    .open = sched_open,
    .start = sched_start,
    .stop = sched_stop,
    .poll = sched_poll,
    .flush = sched_flush,
    .add_cost = sched_add_cost,
    .free = sched_free,
};
