#include "process/tracker.h"

#include <sys/queue.h>

#include "process/charges.h"
#include "process/cpu_events.h"
#include "process/hits.h"
#include "process/labeler.h"
#include "process/rename_limit.h"
#include "process/runtimes/runtimes.h"
#include "process/waits.h"

#define WAITING_MAX_BYTES (64 * MIB)
#define SWEEP_INTERVAL_NS (2 * NS_PER_S)

typedef struct WaitingSample {
    TAILQ_ENTRY(WaitingSample) link;
    Lookup lookup;
    bool is_prefetched;
    SampleRecord sample; /* and what follows it */
} WaitingSample;

struct Tracker {
    BinaryListener listener;
    Sink *sink;
    WalkPool *pool;
    ProcessTable processes;
    Resolver resolver;
    Runtimes *runtimes;
    Labeler labeler;
    RenameLimit *rename_limit; /* NULL in a recording, which keeps every name */
    TAILQ_HEAD(, WaitingSample) waiting;
    size_t waiting_bytes;
    uint64_t swept_ns;
    TrackerStatistics statistics;
    Waits waits;
    Charges charges;
    CpuEvents events;
    Hits *hits;
    Stack stack;
};

static UnwindOutcome build_stack(Tracker *tracker, Lookup *lookup)
{
    const SampleRecord *sample = lookup->sample;
    Stack *stack = &tracker->stack;
    stack->count = 0;
    /* The user stack is walked even so, since the process's files must be asked for while it lives. */
    bool has_kernel = lookup_kernel_frames(lookup, stack);
    UnwindOutcome outcome = UNWOUND_WHOLE;
    if (sample->flags & SAMPLE_USER)
        outcome = runtimes_unwind(tracker->runtimes, lookup, stack);
    if (!has_kernel || outcome == UNWOUND_WAITING)
        return UNWOUND_WAITING;

    if (sample->purpose == SAMPLE_OF_INTERRUPT)
        return outcome;
    CodeFile *const *stand_ins = tracker->resolver.stand_ins;
    if (sample->flags & SAMPLE_FOREIGN) {
        stack_push(stack, stand_ins[STAND_IN_UNMAPPED], FRAME_NO_OFFSET);
        outcome = UNWOUND_FOREIGN;
    } else if (stack->count == 0)
        stack_push(stack, stand_ins[STAND_IN_KERNEL], FRAME_NO_OFFSET);
    if (outcome == UNWOUND_WHOLE && sample->kernel_frames == SAMPLE_MAX_KERNEL_FRAMES)
        outcome = UNWOUND_TOO_DEEP;

    if (outcome != UNWOUND_WHOLE)
        stack_push(stack, stand_ins[STAND_IN_TRUNCATED], FRAME_NO_OFFSET);
    else if (sample->flags & (SAMPLE_EXEC | SAMPLE_EXIT))
        stack_push(stack, stand_ins[sample->flags & SAMPLE_EXEC ? STAND_IN_EXEC : STAND_IN_EXIT], FRAME_NO_OFFSET);
    return outcome;
}

static void learn_from(Tracker *tracker, const Lookup *lookup, UnwindOutcome outcome)
{
    const SampleRecord *sample = lookup->sample;
    Process *process = sample->flags & SAMPLE_USER ? process_table_get(&tracker->processes, sample->pid) : NULL;
    if (!process || !process->is_identified || process->start_ns != sample->process_start_ns ||
        process->exec_id != sample->exec_id)
        return;
    /* Code can move without a record, by mremap. */
    if (outcome == UNWOUND_NO_MAPPING && process->space == lookup->space)
        process_doubt(process, tracker->resolver.now_ns);
    else if (tracker->pool && !process->ended_ns)
        walk_pool_consider(tracker->pool, process, sample, outcome);
}

/* What an event's exact address does to a finished stack. False if that has to wait. */
static bool move_leaf(Tracker *tracker, Lookup *lookup)
{
    uint64_t address = sample_detail(lookup->sample)->exact_address;
    Frame exact;
    if (!address)
        return true;
    if (!lookup_exact_frame(lookup, address, &exact))
        return false;
    stack_move_leaf(&tracker->stack, exact, tracker->resolver.stand_ins[STAND_IN_TRUNCATED]);
    return true;
}

static int find_labels(Tracker *tracker, const SampleRecord *record, Labels *ret)
{
    int r = labeler_label(&tracker->labeler, record, ret);
    if (r < 0 || !tracker->rename_limit)
        return r;
    return rename_limit_apply(tracker->rename_limit, record, ret);
}

static void add_sample(Tracker *tracker, const SampleRecord *record)
{
    Sample sample = {
        .time_ns = record->header.time_ns,
        .process = {record->process_start_ns, record->pid},
        .stack = &tracker->stack,
    };
    bool is_of_event = record->purpose == SAMPLE_OF_EVENT;
    if (find_labels(tracker, record, &sample.labels) < 0)
        return tracker->sink->lose(tracker->sink, is_of_event ? SOURCE_PMU : SOURCE_CPU, LOSS_NO_MEMORY, 1);
    if (is_of_event)
        return cpu_events_add(&tracker->events, record, &sample, tracker->sink);
    sample.type = &profile_type_cpu;
    sample.value = record->weight_ns;
    sample.skipped = record->thinning - 1;
    tracker->sink->add(tracker->sink, &sample);
    if (!(tracker->waits.progress.sources & SOURCE_BIT(SOURCE_EVENTS)))
        return;
    sample.type = &profile_type_event;
    tracker->sink->add_event(tracker->sink, &sample,
                             (ThreadEvent){.kind = THREAD_SAMPLED,
                                           .start_ns = (int64_t)(sample.time_ns - sample.value),
                                           .duration_ns = (int64_t)sample.value,
                                           .tid = record->tid,
                                           .cpu = record->cpu});
}

static bool has_ticket(const SampleRecord *record)
{
    return record->purpose != SAMPLE_OF_CPU && record->purpose != SAMPLE_OF_EVENT && !sample_is_of_uprobe(record);
}

static Tickets *tickets_for(Tracker *tracker, const SampleRecord *record)
{
    return ticket_is_of_gpu(record->purpose) ? &tracker->charges.tickets : &tracker->waits.tickets;
}

/* Hands the sample to the sink, or its stack to its ticket; false if it has to wait. */
static bool try_finish(Tracker *tracker, Lookup *lookup)
{
    const SampleRecord *record = lookup->sample;
    UnwindOutcome outcome = build_stack(tracker, lookup);
    if (outcome == UNWOUND_WAITING || (record->purpose == SAMPLE_OF_EVENT && !move_leaf(tracker, lookup)))
        return false;
    learn_from(tracker, lookup, outcome);
    if (record->purpose == SAMPLE_OF_CPU) {
        tracker->statistics.outcomes[outcome]++;
        tracker->statistics.walked += !(record->flags & SAMPLE_COPY_FROM_LEAF) && record->walked_frames;
    }
    if (sample_is_of_uprobe(record))
        hits_add_stack(tracker->hits, record, &tracker->stack);
    else if (has_ticket(record))
        tickets_fill_stack(tickets_for(tracker, record), record->ticket, &tracker->stack);
    else
        add_sample(tracker, record);
    return true;
}

static void waiting_free(Tracker *tracker, WaitingSample *waiting)
{
    TAILQ_REMOVE(&tracker->waiting, waiting, link);
    tracker->waiting_bytes -= waiting->sample.header.size;
    tracker->statistics.outcomes[UNWOUND_WAITING]--;
    address_space_unref(waiting->lookup.space);
    free(waiting);
}

static void prefetch_once(WaitingSample *waiting)
{
    const AddressSpace *space = waiting->lookup.space;
    if (waiting->is_prefetched || !space || (space->origin && space->origin->scanning_pid))
        return;
    waiting->is_prefetched = true;
    lookup_prefetch(&waiting->lookup);
}

static void retry(Tracker *tracker, WaitingSample *waiting)
{
    if (try_finish(tracker, &waiting->lookup))
        waiting_free(tracker, waiting);
    else
        prefetch_once(waiting);
}

static void retry_claims(Tracker *tracker)
{
    waits_retry(&tracker->waits);
    charges_retry(&tracker->charges);
    hits_retry(tracker->hits);
}

static void retry_all(Tracker *tracker)
{
    for (WaitingSample *waiting = TAILQ_FIRST(&tracker->waiting), *next; waiting; waiting = next) {
        next = TAILQ_NEXT(waiting, link);
        retry(tracker, waiting);
    }
    runtimes_ask(tracker->runtimes);
    retry_claims(tracker);
}

static void give_up_oldest(Tracker *tracker)
{
    WaitingSample *oldest = TAILQ_FIRST(&tracker->waiting);
    oldest->lookup.must_finish = true;
    retry(tracker, oldest);
}

static uint64_t oldest_sample_ns(const Tracker *tracker)
{
    const WaitingSample *oldest = TAILQ_FIRST(&tracker->waiting);
    return oldest ? oldest->sample.header.time_ns : UINT64_MAX;
}

/* A wait that began before that time may have any later stack. */
void tracker_give_up(Tracker *tracker, uint64_t time_ns)
{
    if (waits_held_since_ns(&tracker->waits) < time_ns)
        time_ns = UINT64_MAX;
    while (oldest_sample_ns(tracker) < time_ns)
        give_up_oldest(tracker);
    retry_claims(tracker);
}

static void feed_thread(Tracker *tracker, const SampleRecord *record)
{
    Labels labels;
    process_table_notice(&tracker->processes, record);
    if (find_labels(tracker, record, &labels) == 0)
        tickets_fill_thread(tickets_for(tracker, record), record->ticket, labels);
}

static void feed_sample(Tracker *tracker, const SampleRecord *sample)
{
    if (has_ticket(sample) && !tickets_open(tickets_for(tracker, sample), sample))
        return ticket_is_of_gpu(sample->purpose) ? tracker->sink->lose(tracker->sink, SOURCE_GPU, LOSS_NO_MEMORY, 1)
                                                 : waits_lose(&tracker->waits, 1);
    if (ticket_is_of_thread(sample->purpose))
        return feed_thread(tracker, sample);
    if (sample_is_of_uprobe(sample))
        hits_announce(tracker->hits, sample);
    if (sample->purpose == SAMPLE_OF_CALLER)
        return process_table_notice(&tracker->processes, sample);

    unwind_prefetch(sample);
    const Process *process = sample->pid ? process_table_match(&tracker->processes, sample) : NULL;
    Lookup lookup = lookup_begin(&tracker->resolver, sample, process ? process->space : NULL);
    if (try_finish(tracker, &lookup))
        return;

    WaitingSample *waiting = malloc(offsetof(WaitingSample, sample) + sample->header.size);
    if (!waiting) {
        lookup.must_finish = true;
        try_finish(tracker, &lookup);
        return;
    }
    memcpy((char *)waiting + offsetof(WaitingSample, sample), sample, sample->header.size);
    waiting->lookup = lookup;
    waiting->lookup.sample = &waiting->sample;
    waiting->is_prefetched = false;
    address_space_ref(lookup.space);
    TAILQ_INSERT_TAIL(&tracker->waiting, waiting, link);
    tracker->waiting_bytes += sample->header.size;
    tracker->statistics.outcomes[UNWOUND_WAITING]++;
    prefetch_once(waiting);
    runtimes_ask(tracker->runtimes);

    while (tracker->waiting_bytes > WAITING_MAX_BYTES)
        give_up_oldest(tracker);
}

static void feed_scan(Tracker *tracker, const ScanEvent *scan)
{
    process_table_apply(&tracker->processes, &scan->header);
    for (WaitingSample *waiting = TAILQ_FIRST(&tracker->waiting); waiting; waiting = TAILQ_NEXT(waiting, link)) {
        Origin *origin = waiting->lookup.space ? waiting->lookup.space->origin : NULL;
        if (origin && origin->scanning_pid == scan->pid)
            origin->scanning_pid = 0;
    }
}

static void feed_tick(Tracker *tracker, const TickEvent *tick)
{
    uint64_t now_ns = tick->header.time_ns;
    waits_advance(&tracker->waits, &tick->progress);
    hits_advance(tracker->hits, now_ns);
    tracker->sink->advance(tracker->sink, now_ns, &tick->progress);
    if (now_ns - tracker->swept_ns < SWEEP_INTERVAL_NS)
        return;
    tracker->swept_ns = now_ns;
    process_table_sweep(&tracker->processes, now_ns);
    charges_sweep(&tracker->charges, now_ns);
    runtimes_sweep(tracker->runtimes);
    resolver_sweep(&tracker->resolver);
    binaries_sweep(tracker->resolver.binaries);
}

static void feed_point(Tracker *tracker, const PointEvent *event)
{
    Counter counter = point_event_counter(event);
    tracker->sink->add_points(tracker->sink, &counter, event->points, event->count);
}

static void feed_loss(Tracker *tracker, const LossEvent *event)
{
    Sink *sink = tracker->sink;
    if (event->header.kind == EVENT_OUTAGE)
        sink->add_outage(sink, event->source, event->since_ns, event->header.time_ns);
    else
        sink->lose_between(sink, event->source, event->loss, event->samples, event->since_ns, event->header.time_ns);
}

void tracker_feed(Tracker *tracker, const Event *event, int fd)
{
    tracker->resolver.now_ns = MAXIMUM(tracker->resolver.now_ns, event->time_ns);
    switch (event->kind) {
    case EVENT_SAMPLE:
        return feed_sample(tracker, (const SampleRecord *)event);
    case EVENT_WAIT:
    case EVENT_RUN:
    case EVENT_COUNT:
        return waits_feed(&tracker->waits, event);
    case EVENT_POINT:
        return feed_point(tracker, (const PointEvent *)event);
    case EVENT_TYPE:
        return cpu_events_define(&tracker->events, (const TypeEvent *)event);
    case EVENT_CHARGE:
        return charges_feed(&tracker->charges, (const ChargeEvent *)event);
    case EVENT_HIT:
        return hits_feed(tracker->hits, (const HitRecord *)event);
    case EVENT_SUBJECT:
        return hits_name(tracker->hits, (const SubjectEvent *)event);
    case EVENT_LOSS:
    case EVENT_OUTAGE:
        return feed_loss(tracker, (const LossEvent *)event);
    case EVENT_IMAGE:
        return resolver_apply_image(&tracker->resolver, (const ImageEvent *)event, fd);
    case EVENT_TICK:
        return feed_tick(tracker, (const TickEvent *)event);
    case EVENT_PYTHON_CODE:
        return runtimes_feed(tracker->runtimes, event);
    case EVENT_JIT:
    case EVENT_JVM:
        runtimes_feed(tracker->runtimes, event);
        break;
    case EVENT_SCAN:
        feed_scan(tracker, (const ScanEvent *)event);
        break;
    case EVENT_FILE:
        resolver_apply_file(&tracker->resolver, (const FileEvent *)event, fd);
        break;
    default:
        tracker->statistics.resets += event->kind == EVENT_RESET;
        return process_table_apply(&tracker->processes, event);
    }
    retry_all(tracker);
    tracker->sink->progress(tracker->sink);
}

static void on_binary_changed(BinaryListener *listener)
{
    Tracker *tracker = CONTAINER_OF(listener, Tracker, listener);
    retry_all(tracker);
    tracker->sink->progress(tracker->sink);
}

Tracker *tracker_new(Binaries *binaries, Sink *sink, bool is_urgent)
{
    Tracker *tracker = calloc(1, sizeof *tracker);
    if (!tracker)
        return NULL;
    tracker->listener.changed = on_binary_changed;
    tracker->sink = sink;
    tracker->processes = PROCESS_TABLE_EMPTY;
    tracker->resolver = (Resolver){.binaries = binaries, .processes = &tracker->processes, .is_urgent = is_urgent};
    TAILQ_INIT(&tracker->waiting);
    waits_init(&tracker->waits, binaries, sink);
    charges_init(&tracker->charges, binaries, sink);
    tracker->hits = hits_new(binaries, &tracker->labeler, sink);
    tracker->runtimes = runtimes_new(&tracker->resolver);
    if (!is_urgent)
        tracker->rename_limit = rename_limit_new();
    if (!tracker->hits || !tracker->runtimes || (!is_urgent && !tracker->rename_limit) ||
        resolver_init(&tracker->resolver) < 0 || binaries_listen(binaries, &tracker->listener) < 0) {
        tracker_free(tracker);
        return NULL;
    }
    return tracker;
}

void tracker_free(Tracker *tracker)
{
    if (!tracker)
        return;
    binaries_unlisten(tracker->resolver.binaries, &tracker->listener);
    for (WaitingSample *waiting = TAILQ_FIRST(&tracker->waiting), *next; waiting; waiting = next) {
        next = TAILQ_NEXT(waiting, link);
        waiting_free(tracker, waiting);
    }
    waits_release(&tracker->waits);
    charges_release(&tracker->charges);
    hits_free(tracker->hits);
    runtimes_free(tracker->runtimes);
    process_table_release(&tracker->processes);
    resolver_release(&tracker->resolver);
    labeler_release(&tracker->labeler);
    rename_limit_free(tracker->rename_limit);
    free(tracker);
}

void tracker_set_host(Tracker *tracker, Host *host, WalkPool *pool)
{
    tracker->pool = pool;
    tracker->resolver.host = host;
}

uint64_t tracker_oldest_waiting_ns(const Tracker *tracker)
{
    return MINIMUM(oldest_sample_ns(tracker), waits_held_since_ns(&tracker->waits));
}

uint64_t tracker_hurried_ns(const Tracker *tracker)
{
    return tracker->resolver.hurried_ns;
}

bool tracker_was_alive(const Tracker *tracker, ProcessId process, uint64_t time_ns)
{
    return process_table_was_alive(&tracker->processes, process, time_ns);
}

void tracker_move_statistics(Tracker *from, Tracker *to)
{
    for (UnwindOutcome outcome = 0; outcome < UNWOUND_OUTCOME_COUNT; outcome++)
        if (outcome != UNWOUND_WAITING)
            to->statistics.outcomes[outcome] += EXCHANGE(from->statistics.outcomes[outcome], 0);
    to->statistics.walked += EXCHANGE(from->statistics.walked, 0);
    to->statistics.resets += EXCHANGE(from->statistics.resets, 0);
}

const TrackerStatistics *tracker_statistics(const Tracker *tracker)
{
    return &tracker->statistics;
}
