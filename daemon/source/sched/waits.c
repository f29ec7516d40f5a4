#include "source/sched/waits.h"

#include <stdio.h>

#include "base/clock.h"

/* A task scan refers to a sleeper's stack in each window, unless the hooks rest. This outlasts the longest of either.
 */
#define SLEEPER_KEPT_NS (12 * NS_PER_MINUTE)

#define MARKER_OUTSIDE "[outside]"
#define MARKER_ARMED_UNSEEN "[armed unseen]"

static const char *const cause_names[CAUSE_COUNT] = {
    [CAUSE_TASK] = "task", [CAUSE_TIMER] = "timer", [CAUSE_IRQ] = "irq", [CAUSE_SOFTIRQ] = "softirq"};

typedef struct Waits {
    EventHandler handler;
    Binaries *binaries;
    Sink *sink;
    StackTable stacks;
    uint64_t swept_complete_ns;
    uint64_t timer_stacks[TIMER_SLOTS]; /* the stack id in each of the kernel's slots */
    Buffer labels;
    Stack stack;
} Waits;

static Waits *waits_of(EventHandler *handler)
{
    return CONTAINER_OF(handler, Waits, handler);
}

static bool has_source(const Waits *waits, SourceId source)
{
    return sources_have(waits->handler.context->progress.sources, source);
}

static void waits_lose(Waits *waits, uint64_t occasions)
{
    if (has_source(waits, SOURCE_WAKEUPS))
        waits->sink->lose(waits->sink, SOURCE_WAKEUPS, LOSS_NO_MEMORY, occasions);
    if (has_source(waits, SOURCE_OFFCPU))
        waits->sink->lose(waits->sink, SOURCE_OFFCPU, LOSS_NO_MEMORY, occasions);
}

/* A sample of a thread, without its type and value. False, and counted as lost, if the thread is unknown. */
static bool begin_sample(Waits *waits, uint64_t id, uint64_t time_ns, uint64_t occasions, Sample *ret)
{
    const StackEntry *thread = stack_table_get(&waits->stacks, id);
    if (!thread || thread->kind != STACK_ENTRY_THREAD || thread->is_pending) {
        waits_lose(waits, occasions);
        return false;
    }
    *ret = (Sample){
        .time_ns = time_ns, .process = thread->process, .labels = stack_entry_labels(thread), .stack = &waits->stack};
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

/* False, and the stack empty, if the entry has none. */
static bool set_stack(Waits *waits, uint64_t id)
{
    const StackEntry *entry = stack_table_get(&waits->stacks, id);
    waits->stack.count = 0;
    if (entry)
        stack_entry_copy(entry, &waits->stack);
    return entry && !entry->is_pending;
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
    event.tid = stack_table_get(&waits->stacks, thread)->tid;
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

static void finish_wait(void *owner, const void *record)
{
    Waits *waits = owner;
    const WaitRecord *wait = record;
    Sample sample;
    if (begin_sample(waits, wait->key.thread, wait->header.time_ns, 1, &sample)) {
        if (wait->flags & WAIT_WOKEN && has_source(waits, SOURCE_WAKEUPS))
            tell_wakeup(waits, wait, sample);
        if (wait->blocked_weight_ns || wait->runnable_weight_ns)
            tell_time_off_cpu(waits, wait, sample);
        if (has_source(waits, SOURCE_EVENTS))
            tell_events(waits, wait, sample);
    }

    StackEntry *stack = stack_table_get(&waits->stacks, wait->stack);
    if (stack && wait->flags & WAIT_GOES_ON)
        stack->until_ns = wait->header.time_ns + SLEEPER_KEPT_NS;
    else if (stack && stack->purpose == SAMPLE_OF_SLEEPER)
        stack->until_ns = wait->header.time_ns; /* a task scan's record may still be on its way */
    else
        stack_table_drop(&waits->stacks, wait->stack);
    if (wait->flags & WAIT_WOKEN)
        stack_table_drop(&waits->stacks, wait->waker_stack);
}

static void feed_wait(Waits *waits, const WaitRecord *wait)
{
    bool has_time = wait->blocked_weight_ns || wait->runnable_weight_ns;
    References references = {
        .ids = {wait->stack, wait->waker_stack, wait->timer_stack},
        .since_ns = has_time ? wait->since_ns : wait->header.time_ns,
    };
    stack_table_submit(&waits->stacks, references, wait, sizeof *wait);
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

static void take_event(EventHandler *handler, const Event *event)
{
    Waits *waits = waits_of(handler);
    if (event->kind == EVENT_WAIT)
        feed_wait(waits, (const WaitRecord *)event);
    else if (event->kind == EVENT_RUN)
        feed_run(waits, (const RunRecord *)event);
    else
        feed_count(waits, (const CountEvent *)event);
}

/* A timer's stack is kept until another takes its slot, and then for as long as an expiry may be on its way. */
static void take_timer_slot(Waits *waits, const SampleRecord *record)
{
    uint64_t *slot = &waits->timer_stacks[record->timer_slot];
    StackEntry *replaced = stack_table_get(&waits->stacks, *slot);
    if (replaced)
        replaced->until_ns = record->header.time_ns + REFERENCE_TIMEOUT_NS;
    *slot = record->stack_id;
}

static SampleNeed announce_sample(EventHandler *handler, const SampleRecord *record)
{
    Waits *waits = waits_of(handler);
    if (record->purpose == SAMPLE_OF_TIMER)
        take_timer_slot(waits, record);
    StackEntryKind kind = record->purpose == SAMPLE_OF_THREAD ? STACK_ENTRY_THREAD : STACK_ENTRY_FRAMES;
    StackEntry *entry = stack_table_open(&waits->stacks, record, kind);
    if (!entry) {
        waits_lose(waits, 1);
        return SAMPLE_NEEDS_NOTHING;
    }
    if (record->purpose == SAMPLE_OF_TIMER)
        entry->until_ns = UINT64_MAX;
    if (kind == STACK_ENTRY_FRAMES)
        return SAMPLE_NEEDS_STACK;

    Labels labels;
    if (labeler_label(handler->context->labeler, record, &labels) == 0)
        stack_table_fill_thread(&waits->stacks, record->stack_id, labels);
    return SAMPLE_NEEDS_PROCESS;
}

static void take_stack(EventHandler *handler, const SampleRecord *record, const Stack *stack)
{
    stack_table_fill_frames(handler->stacks, record->stack_id, stack);
}

/* A thread's counts in the kernel's map are read once more a little after its entry's time. */
static void advance(EventHandler *handler, UNUSED uint64_t now_ns)
{
    Waits *waits = waits_of(handler);
    uint64_t complete_ns = handler->context->progress.complete_ns;
    if (complete_ns == waits->swept_complete_ns)
        return;
    waits->swept_complete_ns = complete_ns;
    uint64_t time_ns = MINIMUM(complete_ns, waits->stacks.held_since_ns);
    if (time_ns > COUNTS_SETTLE_NS)
        stack_table_sweep(&waits->stacks, time_ns - COUNTS_SETTLE_NS);
}

static void waits_init(EventHandler *handler)
{
    Waits *waits = waits_of(handler);
    waits->binaries = handler->context->binaries;
    waits->sink = handler->context->sink;
    waits->stacks = stack_table_make(finish_wait, waits);
    handler->stacks = &waits->stacks;
}

static void waits_release(EventHandler *handler)
{
    stack_table_release(handler->stacks);
    buffer_release(&waits_of(handler)->labels);
}

const EventHandlerKind wait_handler = {
    .size = sizeof(Waits),
    .event_kinds = {EVENT_WAIT, EVENT_RUN, EVENT_COUNT},
    .purposes = PURPOSE_BIT(SAMPLE_OF_THREAD) | PURPOSE_BIT(SAMPLE_OF_WAKEUP) | PURPOSE_BIT(SAMPLE_OF_INTERRUPT) |
                PURPOSE_BIT(SAMPLE_OF_SLEEPER) | PURPOSE_BIT(SAMPLE_OF_TIMER),
    .init = waits_init,
    .release = waits_release,
    .take_event = take_event,
    .announce_sample = announce_sample,
    .take_stack = take_stack,
    .advance = advance,
};
