#include "source/gpu/gpu_time.h"

#include "decode/gpu_event.h"

/* A sum may wait in the kernel's map for as long as a window lasts. */
#define FLUSH_TIMEOUT_NS (11 * NS_PER_MINUTE)
#define SWEEP_INTERVAL_NS (2 * NS_PER_S)

typedef struct GpuTimeHandler {
    EventHandler handler;
    StackTable stacks;
    uint64_t swept_ns;
    Stack stack;
} GpuTimeHandler;

static GpuTimeHandler *gpu_time_of(EventHandler *handler)
{
    return CONTAINER_OF(handler, GpuTimeHandler, handler);
}

static void lose_one(const EventHandler *handler)
{
    Sink *sink = handler->context->sink;
    sink->lose(sink, SOURCE_GPU, LOSS_NO_MEMORY, 1);
}

/* Time whose stack is lost joins the thread's remainder. */
static void finish_charge(void *owner, const void *record)
{
    GpuTimeHandler *own = owner;
    const ChargeEvent *event = record;
    const HandlerContext *context = own->handler.context;
    const StackEntry *user = stack_table_get(&own->stacks, event->key.user);
    Binary *marker = binaries_named(context->binaries, FILE_MARKER, MARKER_NOT_SAMPLED);
    if (!user || user->is_pending || user->kind != STACK_ENTRY_THREAD || !marker)
        return lose_one(&own->handler);

    own->stack.count = 0;
    const StackEntry *call = stack_table_get(&own->stacks, event->key.stack);
    if (call)
        stack_entry_copy(call, &own->stack);
    Sample sample = {
        .type = event->key.is_wait ? &profile_type_gpu_wait : &profile_type_gpu_time,
        .time_ns = event->header.time_ns,
        .since_ns = event->since_ns,
        .value = event->spent_ns,
        .is_remainder = !own->stack.count,
        .process = user->process,
        .labels = stack_entry_labels(user),
        .stack = &own->stack,
    };
    if (sample.is_remainder)
        stack_push(&own->stack, &marker->file, FRAME_NO_OFFSET);
    else
        sample.others = event->spent_ns * (event->one_in - 1);
    if (sample.value)
        context->sink->add(context->sink, &sample);
    stack_table_drop(&own->stacks, event->key.stack);
}

static void gpu_time_init(EventHandler *handler)
{
    GpuTimeHandler *own = gpu_time_of(handler);
    own->stacks = stack_table_make(finish_charge, own);
    handler->stacks = &own->stacks;
}

static void gpu_time_release(EventHandler *handler)
{
    stack_table_release(handler->stacks);
}

static void take_event(EventHandler *handler, const Event *event)
{
    const ChargeEvent *charge = (const ChargeEvent *)event;
    stack_table_submit(handler->stacks, (References){{charge->key.stack}, UINT64_MAX}, charge, sizeof *charge);
}

static SampleNeed announce_sample(EventHandler *handler, const SampleRecord *record)
{
    StackEntryKind kind = record->purpose == SAMPLE_OF_GPU_USER ? STACK_ENTRY_THREAD : STACK_ENTRY_FRAMES;
    if (!stack_table_open(handler->stacks, record, kind)) {
        lose_one(handler);
        return SAMPLE_NEEDS_NOTHING;
    }
    if (kind == STACK_ENTRY_FRAMES)
        return SAMPLE_NEEDS_STACK;

    Labels labels;
    if (labeler_label(handler->context->labeler, record, &labels) == 0)
        stack_table_fill_thread(handler->stacks, record->stack_id, labels);
    return SAMPLE_NEEDS_PROCESS;
}

static void take_stack(EventHandler *handler, const SampleRecord *record, const Stack *stack)
{
    stack_table_fill_frames(handler->stacks, record->stack_id, stack);
}

static void advance(EventHandler *handler, uint64_t time_ns)
{
    GpuTimeHandler *own = gpu_time_of(handler);
    if (time_ns - own->swept_ns < SWEEP_INTERVAL_NS)
        return;
    own->swept_ns = time_ns;
    stack_table_sweep(&own->stacks, time_ns - MINIMUM(time_ns, (uint64_t)FLUSH_TIMEOUT_NS));
}

const EventHandlerKind gpu_time_handler = {
    .size = sizeof(GpuTimeHandler),
    .event_kinds = {EVENT_CHARGE},
    .purposes = PURPOSE_BIT(SAMPLE_OF_GPU_USER) | PURPOSE_BIT(SAMPLE_OF_GPU_CALL),
    .init = gpu_time_init,
    .release = gpu_time_release,
    .take_event = take_event,
    .announce_sample = announce_sample,
    .take_stack = take_stack,
    .advance = advance,
};
