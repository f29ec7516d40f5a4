/*
 * The processes and memory sources, which share the programs of bpf/processes.bpf.c. handler.c makes rows, counters and
 * samples of their records.
 *
 * Hooks tell of each fork, exec and exit. A scan of all processes gives their sizes, which are the kernel's own counts.
 * Stacks only divide those: the hooks on page faults sample who touches a page first, and a check of the page tables
 * then shows which of the sampled pages are still there. New pages are checked within a second or so, which leaves
 * little to guess when a process dies. All are checked at a flush, unless their process has not changed.
 *
 *                       flush, or stop            the scan ends
 *   PROCESSES_WATCHING ---------------> PROCESSES_SCANNING ----> PROCESSES_CHECKING
 *        ^                                                          |
 *        '------------------- the check ends, or is overdue --------+----> PROCESSES_STOPPED, if it was the last
 */
#include <assert.h>

#include "base/clock.h"
#include "decode/process_event.h"
#include "source/kernel/links.h"
#include "source/kernel/losses.h"
#include "source/kernel/task_scan.h"
#include "source/processes/fault_hooks.h"
#include "source/processes/handler.h"
#include "source/processes/page_check.h"
#include "source/source.h"

#include "processes.skel.h"

extern const SourceKind source_processes;

#define WALK_MOST_NS (200 * NS_PER_US)

#define CHECK_INTERVAL_NS (900 * NS_PER_MS)
#define CHECK_OVERDUE_NS (2 * NS_PER_S)

/* Stacks a second: what one process may have, and what all together should keep to for each CPU. */
#define MOST_ALLOWANCE (32 * ALLOWANCE_UNIT)
#define RECORDING_ALLOWANCE (512 * ALLOWANCE_UNIT)
#define LEAST_ALLOWANCE (ALLOWANCE_UNIT / 8.0)
#define STACKS_OF_CPU 128

typedef enum ProcessesState {
    PROCESSES_OPENED,
    PROCESSES_WATCHING,
    PROCESSES_SCANNING,
    PROCESSES_CHECKING,
    PROCESSES_STOPPED,
} ProcessesState;

typedef struct ProcessesSource {
    Source source;
    const SourceSetup *setup;
    SourceSet sources;
    struct processes_bpf *bpf;
    IntArray link_fds;
    FaultHooks fault_hooks;
    uint64_t paced_ns, paced_stacks;

    ProcessesState state;
    bool wants_flush, wants_stop;
    ScanEndEvent scanned; /* the last scan, or the one that is on its way */
    TaskScan *scan, *listing;
    PageCheck *check;
    PageChoice check_choice;
    uint64_t check_began_ns;
    sd_event_source *deadline;
    uint64_t cpu_ns;
} ProcessesSource;

static void advance(ProcessesSource *processes);

static ProcessesSource *processes_of(const Source *source)
{
    return CONTAINER_OF(source, ProcessesSource, source);
}

static void stop_watching(ProcessesSource *processes)
{
    processes->state = PROCESSES_STOPPED;
    processes->source.complete_ns = UINT64_MAX;
    processes->deadline = sd_event_source_disable_unref(processes->deadline);
    task_scan_cancel(TAKE(processes->scan));
    task_scan_cancel(TAKE(processes->listing));
    page_check_cancel(TAKE(processes->check));
    fault_hooks_detach(&processes->fault_hooks, processes->setup->readers);
    links_detach(&processes->link_fds);
}

static void processes_free(Source *source)
{
    ProcessesSource *processes = processes_of(source);
    stop_watching(processes);
    processes_bpf__destroy(processes->bpf);
    free(processes);
}

static int open_object(void *context, BpfObject *ret)
{
    ProcessesSource *processes = context;
    processes_bpf__destroy(processes->bpf);
    struct processes_bpf *bpf = processes->bpf = processes_bpf__open();
    if (!bpf)
        return -ENOMEM;
    bool reads_programs = sources_have(processes->sources, SOURCE_PROCESSES);
    bpf->rodata->process_settings = (ProcessSettings){(uint32_t)__builtin_ctzl((unsigned long)sysconf(_SC_PAGESIZE)),
                                                      (uint32_t)libbpf_num_possible_cpus(), reads_programs};
    bpf->bss->touch_allowance = processes->setup->options.is_recording ? RECORDING_ALLOWANCE : MOST_ALLOWANCE;
    bpf_program__set_autoload(bpf->progs.list_programs, reads_programs);
    fault_hooks_choose(bpf, sources_have(processes->sources, SOURCE_MEMORY));
    *ret = (BpfObject){bpf->skeleton, &bpf->rodata->settings, &bpf->bss->scope, WALK_MOST_NS};
    return 0;
}

static int prepare(ProcessesSource *processes, Error *error)
{
    int r = bpf_loader_load(processes->setup->loader, open_object, processes, error);
    if (r < 0)
        return r;
    struct processes_bpf *bpf = processes->bpf;
    bpf->links.scan_processes = bpf_program__attach_iter(bpf->progs.scan_processes, NULL);
    if (!bpf->links.scan_processes)
        return bpf_loader_explain(error, -errno, "attach");
    if (!bpf_program__autoload(bpf->progs.list_programs))
        return 0;
    bpf->links.list_programs = bpf_program__attach_iter(bpf->progs.list_programs, NULL);
    return bpf->links.list_programs ? 0 : bpf_loader_explain(error, -errno, "attach");
}

static int processes_open(const SourceSetup *setup, Source **ret, Error *error)
{
    ProcessesSource *processes = malloc(sizeof *processes);
    if (!processes)
        return error_memory(error);
    *processes = (ProcessesSource){.source = {.kind = &source_processes, .complete_ns = UINT64_MAX},
                                   .setup = setup,
                                   .sources = setup->options.wanted & source_processes.provides};
    int r = prepare(processes, error);
    if (r < 0) {
        processes_free(&processes->source);
        return r;
    }
    *ret = &processes->source;
    return 0;
}

static void deliver_scanned(ProcessesSource *processes, EventKind kind)
{
    SCOPED(buffer_release) Buffer events = {0};
    processes->scanned.header.kind = kind;
    event_append(&events, &processes->scanned, sizeof processes->scanned, NULL, 0);
    processes->setup->deliver(processes->setup->context, &events);
}

static void end_flush(ProcessesSource *processes)
{
    assert(processes->state == PROCESSES_CHECKING);
    sd_event_source_set_enabled(processes->deadline, SD_EVENT_OFF);
    deliver_scanned(processes, EVENT_STATE);
    processes->state = PROCESSES_WATCHING;
    processes->source.complete_ns = processes->wants_flush ? processes->scanned.began_ns : UINT64_MAX;
    if (processes->wants_stop && !processes->wants_flush)
        stop_watching(processes);
    advance(processes);
    processes->setup->on_progress(processes->setup->context);
}

static void on_check_done(void *context, const Buffer *events, uint64_t cpu_ns);

/* Returns whether there was anything to check. */
static bool begin_check(ProcessesSource *processes, PageChoice choice)
{
    assert(!processes->check);
    SCOPED(buffer_release) Buffer events = {0};
    processes->check_choice = choice;
    processes->check_began_ns = clock_monotonic_ns();
    process_handler_list_pages(tracker_find_handler(processes->setup->tracker, &process_handler), choice,
                               processes->check_began_ns, &events);
    if (events.size)
        processes->check = page_check_start(processes->setup->readers, &events, on_check_done, processes);
    return processes->check;
}

static void on_check_done(void *context, const Buffer *events, uint64_t cpu_ns)
{
    ProcessesSource *processes = context;
    processes->check = NULL;
    processes->cpu_ns += cpu_ns;
    processes->source.problem = (Error){""};
    processes->setup->deliver(processes->setup->context, events);
    if (processes->state != PROCESSES_CHECKING)
        return;
    if (processes->check_choice == PAGES_OF_CHANGED || !begin_check(processes, PAGES_OF_CHANGED))
        end_flush(processes);
}

static int on_deadline(UNUSED sd_event_source *timer, UNUSED uint64_t usec, void *context)
{
    ProcessesSource *processes = context;
    error_format(&processes->source.problem, 0,
                 "resident may show pages that are free again while a process's page tables cannot be read, though "
                 "sizes are right; look for one in state D");
    end_flush(processes);
    return 0;
}

static void on_scan_done(void *context, UNUSED int result, uint64_t cpu_ns)
{
    ProcessesSource *processes = context;
    processes->scan = NULL;
    processes->cpu_ns += cpu_ns;
    processes->scanned.header.time_ns = clock_monotonic_ns();
    processes->state = PROCESSES_CHECKING;
    deliver_scanned(processes, EVENT_SCAN_END);
    if (!processes->check && !begin_check(processes, PAGES_OF_CHANGED))
        return end_flush(processes);
    sd_event_source_set_time(processes->deadline, (processes->check_began_ns + CHECK_OVERDUE_NS) / NS_PER_US);
    sd_event_source_set_enabled(processes->deadline, SD_EVENT_ONESHOT);
}

/* Begins the flush that is wanted, unless one is still on its way. */
static void advance(ProcessesSource *processes)
{
    if (processes->state != PROCESSES_WATCHING || !EXCHANGE(processes->wants_flush, false))
        return;
    ScanEndEvent *scanned = &processes->scanned;
    scanned->began_ns = clock_monotonic_ns();
    scanned->since_ns = scanned->header.time_ns ?: scanned->began_ns;
    if (task_scan_start(processes->setup->readers, bpf_link__fd(processes->bpf->links.scan_processes), on_scan_done,
                        processes, &processes->scan) == 0) {
        processes->state = PROCESSES_SCANNING;
        processes->source.complete_ns = MINIMUM(processes->source.complete_ns, scanned->since_ns);
    } else if (processes->wants_stop)
        stop_watching(processes);
    else
        processes->source.complete_ns = UINT64_MAX;
}

static void processes_flush(Source *source)
{
    ProcessesSource *processes = processes_of(source);
    processes->wants_flush = true;
    advance(processes);
}

static void on_listing_done(void *context, UNUSED int result, uint64_t cpu_ns)
{
    ProcessesSource *processes = context;
    processes->listing = NULL;
    processes->cpu_ns += cpu_ns;
}

static int begin_watching(ProcessesSource *processes, Error *error)
{
    const SourceSetup *setup = processes->setup;
    struct processes_bpf *bpf = processes->bpf;
    const struct bpf_program *hooks[] = {bpf->progs.on_free, bpf->progs.on_signal, bpf->progs.on_exit,
                                         bpf->progs.on_exec, bpf->progs.on_fork};
    if (sd_event_add_time(setup->loop, &processes->deadline, CLOCK_MONOTONIC, UINT64_MAX, 0, on_deadline, processes) <
        0)
        return error_memory(error);
    for (size_t i = 0; i < COUNT_OF(hooks); i++) {
        int r = links_attach(&processes->link_fds, hooks[i], NULL);
        if (r < 0)
            return bpf_loader_explain(error, r, "attach");
    }
    if (bpf->links.list_programs)
        task_scan_start(setup->readers, bpf_link__fd(bpf->links.list_programs), on_listing_done, processes,
                        &processes->listing);
    processes->state = PROCESSES_WATCHING;
    processes_flush(&processes->source);
    return 0;
}

static int watch(ProcessesSource *processes, Error *error)
{
    int r = processes->state == PROCESSES_OPENED ? begin_watching(processes, error) : 0;
    if (r < 0 || processes->state == PROCESSES_STOPPED || !sources_have(processes->sources, SOURCE_MEMORY))
        return r;
    r = fault_hooks_attach(&processes->fault_hooks, processes->bpf, error);
    error_format(&processes->source.note, 0, "%s",
                 processes->fault_hooks.huge_link ? "" : "without kprobes, memory in huge pages has no stacks");
    return r;
}

static int processes_start(Source *source, Error *error)
{
    ProcessesSource *processes = processes_of(source);
    bpf_loader_set_cgroups(processes->setup->loader, &processes->bpf->bss->scope);
    source->cpu_count = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    int r = watch(processes, error);
    if (r == 0)
        return 0;
    stop_watching(processes);
    source->is_paused = true;
    error_format(error, 0, "source %s: %s", sources_format(processes->sources).text, error->message);
    source->problem = *error;
    return processes->sources & ~processes->setup->options.optional ? r : 0;
}

static void processes_stop(Source *source)
{
    ProcessesSource *processes = processes_of(source);
    processes->wants_stop = true;
    processes_flush(source);
}

/* Lowers each process's allowance while all together take too many stacks, and raises it again afterwards. */
static void pace_stacks(ProcessesSource *processes, uint64_t now_ns, Throttle throttle)
{
    if (now_ns < processes->paced_ns + NS_PER_S)
        return;
    uint64_t stacks = processes->bpf->bss->totals.touch_stacks;
    double rate = (double)(stacks - EXCHANGE(processes->paced_stacks, stacks)) * NS_PER_S /
                  (double)(now_ns - EXCHANGE(processes->paced_ns, now_ns));
    double wanted = (double)(STACKS_OF_CPU * processes->source.cpu_count) / throttle.thinning;
    double allowance = processes->bpf->bss->touch_allowance * MINIMUM(wanted / (rate + 1), 2);
    processes->bpf->bss->touch_allowance = (uint32_t)MINIMUM(MAXIMUM(allowance, LEAST_ALLOWANCE), MOST_ALLOWANCE);
}

static void processes_poll(Source *source, Throttle throttle)
{
    ProcessesSource *processes = processes_of(source);
    ProcessTotals *totals = &processes->bpf->bss->totals;
    SCOPED(buffer_release) Buffer events = {0};
    losses_take(&events, processes->sources, LOSS_RING_FULL, &totals->lost_records);
    losses_take(&events, SOURCE_BIT(SOURCE_MEMORY), LOSS_RING_FULL, &totals->lost_touches);
    processes->setup->deliver(processes->setup->context, &events);

    uint64_t now_ns = clock_monotonic_ns();
    if (!processes->setup->options.is_recording)
        pace_stacks(processes, now_ns, throttle);
    if (processes->state == PROCESSES_WATCHING && !processes->check &&
        now_ns >= processes->check_began_ns + CHECK_INTERVAL_NS)
        begin_check(processes, PAGES_UNCHECKED);
}

static void processes_add_cost(const Source *source, SourceCost *cost)
{
    const ProcessesSource *processes = processes_of(source);
    cost->sampling_ns += bpf_loader_sum_over_cpus(processes->bpf->maps.touch_cpus, 0);
    cost->daemon_ns += processes->cpu_ns;
}

const SourceKind source_processes = {
    .provides = SOURCE_BIT(SOURCE_MEMORY) | SOURCE_BIT(SOURCE_PROCESSES),
    .handler = &process_handler,
    .ring_need = ring_need_for_bursts,
    .bpf_use = BPF_USE_NEEDED,
    .open = processes_open,
    .start = processes_start,
    .stop = processes_stop,
    .poll = processes_poll,
    .flush = processes_flush,
    .add_cost = processes_add_cost,
    .free = processes_free,
};
