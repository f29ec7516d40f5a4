#include "process/waits.h"

#include <stdio.h>

#include "base/clock.h"

/* Past this many, a record does without the stacks that are not ready. */
#define MAX_HELD 100000

/* A task scan claims a sleeper's stack in each window, unless the hooks rest. This outlasts the longest of either. */
#define SLEEPER_KEPT_NS (12 * NS_PER_MINUTE)

#define MARKER_OUTSIDE "[outside]"
#define MARKER_ARMED_UNSEEN "[armed unseen]"

static const char *const cause_names[CAUSE_COUNT] = {
    [CAUSE_TASK] = "task", [CAUSE_TIMER] = "timer", [CAUSE_IRQ] = "irq", [CAUSE_SOFTIRQ] = "softirq"};

void waits_init(Waits *waits, Binaries *binaries, Sink *sink)
{
    waits->binaries = binaries;
    waits->sink = sink;
    waits->tickets = TICKETS_EMPTY;
    waits->held_since_ns = UINT64_MAX;
}

void waits_release(Waits *waits)
{
    tickets_release(&waits->tickets);
    array_release(&waits->held);
    buffer_release(&waits->labels);
}

static bool has_source(const Waits *waits, SourceId source)
{
    return waits->progress.sources & SOURCE_BIT(source);
}

void waits_lose(Waits *waits, uint64_t occasions)
{
    SOURCES_EACH(source, waits->progress.sources & SOURCES_OF_SCHEDULER)
        waits->sink->lose(waits->sink, source, LOSS_NO_MEMORY, occasions);
}

/* A sample of a thread, without its type and value. False, and counted as lost, if the thread is unknown. */
static bool begin_sample(Waits *waits, uint64_t number, uint64_t time_ns, uint64_t occasions, Sample *ret)
{
    const Ticket *thread = tickets_get(&waits->tickets, number);
    if (!thread || thread->purpose != SAMPLE_OF_THREAD || thread->is_pending) {
        waits_lose(waits, occasions);
        return false;
    }
    *ret = (Sample){
        .time_ns = time_ns, .process = thread->process, .labels = ticket_labels(thread), .stack = &waits->stack};
    return true;
}

static ShortText waker_of(const WakeupKey *key)
{
    ShortText name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)sizeof key->waker, key->waker[0] ? key->waker : "unknown");
    return name;
}

/* The labels last until the next call. */
static Sample with_wakeup_labels(Waits *waits, Sample sample, const WakeupKey *key)
{
    Buffer *labels = &waits->labels;
    buffer_clear(labels);
    labels_add(labels, LABEL_CAUSE, cause_names[key->cause]);
    labels_add(labels, LABEL_IDLE, key->from_idle ? "true" : "false");
    labels_add(labels, LABEL_WAKER, waker_of(key).text);
    buffer_append(labels, sample.labels.bytes, sample.labels.size);
    if (!labels->failed)
        sample.labels = labels_in(labels);
    return sample;
}

static void push_marker(Waits *waits, const char *text)
{
    Binary *marker = binaries_named(waits->binaries, FILE_MARKER, text);
    if (marker)
        stack_push(&waits->stack, &marker->file, FRAME_NO_OFFSET);
}

static void set_marker(Waits *waits, const char *text)
{
    waits->stack.count = 0;
    push_marker(waits, text);
}

/* False, and the stack empty, if the ticket has none. */
static bool set_stack(Waits *waits, uint64_t number)
{
    const Ticket *ticket = tickets_get(&waits->tickets, number);
    waits->stack.count = 0;
    if (ticket)
        ticket_copy_stack(ticket, &waits->stack);
    return ticket && !ticket->is_pending;
}

/* An interrupt's stack has a root such as "[irq nvme0q1]", and may have nothing else. */
static bool set_waker_stack(Waits *waits, const WaitRecord *wait)
{
    bool is_known = set_stack(waits, wait->waker_stack);
    if (wait->flags & WAIT_LOST_WAKER || (wait->waker_stack && !is_known))
        return false;
    if (wait->key.cause == CAUSE_TASK && !is_known)
        push_marker(waits, MARKER_OUTSIDE);
    else if (wait->key.cause != CAUSE_TASK) {
        char root[80];
        snprintf(root, sizeof root, "[%s %s]", cause_names[wait->key.cause], waker_of(&wait->key).text);
        /* A marker is shown like a path, by its last part. */
        for (char *slash; (slash = strchr(root, '/'));)
            *slash = '_';
        push_marker(waits, root);
    }
    return true;
}

static bool set_timer_stack(Waits *waits, const WaitRecord *wait)
{
    bool is_known =
        set_stack(waits, wait->flags & (WAIT_OWN_TIMER | WAIT_UNSEEN_TIMER) ? wait->stack : wait->timer_stack);
    if (wait->flags & WAIT_UNSEEN_TIMER)
        push_marker(waits, MARKER_ARMED_UNSEEN);
    if (wait->flags & WAIT_BARE_TIMER)
        push_marker(waits, MARKER_NOT_SAMPLED);
    return is_known || wait->flags & WAIT_BARE_TIMER;
}

static void add(Waits *waits, Sample sample, const ProfileType *type, uint64_t value)
{
    sample.type = type;
    sample.value = value;
    if (value)
        waits->sink->add(waits->sink, &sample);
}

static void add_remainder(Waits *waits, Sample sample, const ProfileType *type, uint64_t count)
{
    sample.is_remainder = true;
    set_marker(waits, MARKER_NOT_SAMPLED);
    add(waits, sample, type, count);
}

/* One occasion, with the stack that is set if it was sampled. */
static void add_occasion(Waits *waits, Sample sample, const ProfileType *type, uint32_t weight)
{
    if (!weight)
        return add_remainder(waits, sample, type, 1);
    sample.others = weight - 1;
    add(waits, sample, type, 1);
}

static void add_thread_time(Waits *waits, Sample sample, const char *state, uint64_t time_ns)
{
    set_marker(waits, state);
    add(waits, sample, &profile_type_thread_time, time_ns);
}

static void add_event(Waits *waits, Sample sample, uint64_t thread, ThreadEvent event)
{
    sample.type = &profile_type_event;
    event.tid = tickets_get(&waits->tickets, thread)->tid;
    if (event.duration_ns > 0 || event.kind == THREAD_WOKEN)
        waits->sink->add_event(waits->sink, &sample, event);
}

static ThreadEvent event_between(ThreadEventKind kind, uint64_t start_ns, uint64_t end_ns, uint32_t cpu)
{
    return (ThreadEvent){
        .kind = kind, .start_ns = (int64_t)start_ns, .duration_ns = (int64_t)(end_ns - start_ns), .cpu = cpu};
}

static void tell_wakeup(Waits *waits, const WaitRecord *wait, Sample sample)
{
    add_thread_time(waits, sample, MARKER_BLOCKED, wait->woken_ns - wait->left_ns);
    add_thread_time(waits, sample, MARKER_RUNNABLE, wait->header.time_ns - wait->woken_ns);
    sample = with_wakeup_labels(waits, sample, &wait->key);
    add_occasion(waits, sample, &profile_type_wakeups, set_stack(waits, wait->stack) ? wait->weight : 0);
    add_occasion(waits, sample, &profile_type_wakers, wait->weight && set_waker_stack(waits, wait) ? wait->weight : 0);
    if (wait->key.cause == CAUSE_TIMER)
        add_occasion(waits, sample, &profile_type_timers, set_timer_stack(waits, wait) ? wait->timer_weight : 0);
}

static void tell_time_off_cpu(Waits *waits, const WaitRecord *wait, Sample sample)
{
    if (!set_stack(waits, wait->stack))
        push_marker(waits, MARKER_NOT_SAMPLED);
    sample.since_ns = wait->ready_ns;
    add(waits, sample, &profile_type_runqueue, wait->runnable_weight_ns);
    sample.since_ns = wait->since_ns;
    sample.time_ns = wait->ready_ns;
    add(waits, sample, &profile_type_offcpu, wait->blocked_weight_ns);
}

static void tell_events(Waits *waits, const WaitRecord *wait, Sample sample)
{
    ThreadEvent runnable = event_between(THREAD_RUNNABLE, wait->woken_ns, wait->header.time_ns, wait->cpu);
    set_stack(waits, wait->stack);
    add_event(waits, sample, wait->key.thread, event_between(THREAD_BLOCKED, wait->since_ns, wait->ready_ns, 0));
    if (wait->flags & WAIT_WOKEN) {
        runnable.kind = THREAD_WOKEN;
        runnable.cpu = wait->waker_cpu;
        runnable.value = wait->waker_tid;
        set_stack(waits, wait->waker_stack);
        sample = with_wakeup_labels(waits, sample, &wait->key);
    }
    if (!(wait->flags & WAIT_TOLD_LATER))
        add_event(waits, sample, wait->key.thread, runnable);
}

static void finish_wait(Waits *waits, const WaitRecord *wait)
{
    Sample sample;
    if (begin_sample(waits, wait->key.thread, wait->header.time_ns, 1, &sample)) {
        if (wait->flags & WAIT_WOKEN && has_source(waits, SOURCE_WAKEUPS))
            tell_wakeup(waits, wait, sample);
        if (wait->blocked_weight_ns || wait->runnable_weight_ns)
            tell_time_off_cpu(waits, wait, sample);
        if (has_source(waits, SOURCE_EVENTS))
            tell_events(waits, wait, sample);
    }

    Ticket *stack = tickets_get(&waits->tickets, wait->stack);
    if (stack && wait->flags & WAIT_GOES_ON)
        stack->until_ns = wait->header.time_ns + SLEEPER_KEPT_NS;
    else if (stack && stack->purpose == SAMPLE_OF_SLEEPER)
        stack->until_ns = wait->header.time_ns; /* a task scan's record may still be on its way */
    else
        tickets_drop(&waits->tickets, wait->stack);
    if (wait->flags & WAIT_WOKEN)
        tickets_drop(&waits->tickets, wait->waker_stack);
}

static bool awaits_stack(const Waits *waits, const WaitRecord *wait)
{
    uint64_t numbers[] = {wait->stack, wait->waker_stack, wait->timer_stack};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        const Ticket *ticket = tickets_get(&waits->tickets, numbers[i]);
        if (ticket && ticket->is_pending)
            return true;
    }
    return false;
}

static uint64_t first_time_of(const WaitRecord *wait)
{
    return wait->blocked_weight_ns || wait->runnable_weight_ns ? wait->since_ns : wait->header.time_ns;
}

static void feed_wait(Waits *waits, const WaitRecord *wait)
{
    if (awaits_stack(waits, wait) && waits->held.count < MAX_HELD && ARRAY_PUSH(&waits->held, *wait) == 0)
        waits->held_since_ns = MINIMUM(waits->held_since_ns, first_time_of(wait));
    else
        finish_wait(waits, wait);
}

void waits_retry(Waits *waits)
{
    size_t kept = 0;
    waits->held_since_ns = UINT64_MAX;
    ARRAY_EACH(wait, &waits->held)
        if (awaits_stack(waits, wait)) {
            waits->held_since_ns = MINIMUM(waits->held_since_ns, first_time_of(wait));
            waits->held.items[kept++] = *wait;
        } else
            finish_wait(waits, wait);
    waits->held.count = kept;
    if (!kept)
        array_release(&waits->held);
}

static void feed_run(Waits *waits, const RunRecord *run)
{
    Sample sample;
    if (!begin_sample(waits, run->thread, run->header.time_ns, 1, &sample))
        return;
    waits->stack.count = 0;
    if (run->is_slice)
        return add_event(waits, sample, run->thread,
                         event_between(THREAD_RUNNING, run->since_ns, run->header.time_ns, run->cpu));
    sample.since_ns = run->since_ns;
    add_thread_time(waits, sample, MARKER_RUNNING, run->run_ns);
}

static void feed_count(Waits *waits, const CountEvent *event)
{
    Sample sample;
    uint64_t count = event->count.count;
    if (!begin_sample(waits, event->key.thread, event->header.time_ns, count, &sample))
        return;
    add_thread_time(waits, sample, MARKER_BLOCKED, event->count.blocked_ns);
    add_thread_time(waits, sample, MARKER_RUNNABLE, event->count.runnable_ns);
    sample = with_wakeup_labels(waits, sample, &event->key);
    add_remainder(waits, sample, &profile_type_wakeups, count);
    add_remainder(waits, sample, &profile_type_wakers, count);
    if (event->key.cause == CAUSE_TIMER)
        add_remainder(waits, sample, &profile_type_timers, count);
}

void waits_feed(Waits *waits, const Event *event)
{
    if (event->kind == EVENT_WAIT)
        feed_wait(waits, (const WaitRecord *)event);
    else if (event->kind == EVENT_RUN)
        feed_run(waits, (const RunRecord *)event);
    else
        feed_count(waits, (const CountEvent *)event);
}

/* A thread's entries in the kernel's map are read once more a little after its ticket's time. */
void waits_advance(Waits *waits, const Progress *progress)
{
    bool has_moved = progress->complete_ns != waits->progress.complete_ns;
    waits->progress = *progress;
    waits_retry(waits);
    uint64_t time_ns = MINIMUM(progress->complete_ns, waits->held_since_ns);
    if (has_moved && time_ns > COUNTS_SETTLE_NS)
        tickets_sweep(&waits->tickets, time_ns - COUNTS_SETTLE_NS);
}

uint64_t waits_held_since_ns(const Waits *waits)
{
    return waits->held_since_ns;
}
