#include "source/cpu/samples.h"

static void take_stack(EventHandler *handler, const SampleRecord *record, const Stack *stack)
{
    const HandlerContext *context = handler->context;
    Sink *sink = context->sink;
    Sample sample = {
        .type = &profile_type_cpu,
        .time_ns = record->header.time_ns,
        .value = record->weight_ns,
        .skipped = record->thinning - 1,
        .process = {record->process_start_ns, record->pid},
        .stack = stack,
    };
    if (labeler_label(context->labeler, record, &sample.labels) < 0)
        return sink->lose(sink, SOURCE_CPU, LOSS_NO_MEMORY, 1);
    sink->add(sink, &sample);
    if (!sources_have(context->progress.sources, SOURCE_EVENTS))
        return;

    ThreadEvent event = {
        .kind = THREAD_SAMPLED,
        .start_ns = (int64_t)(sample.time_ns - sample.value),
        .duration_ns = (int64_t)sample.value,
        .tid = record->tid,
        .cpu = record->cpu,
    };
    sample.type = &profile_type_event;
    sink->add_event(sink, &sample, event);
}

const EventHandlerKind cpu_sample_handler = {
    .size = sizeof(EventHandler),
    .purposes = PURPOSE_BIT(SAMPLE_OF_CPU),
    .take_stack = take_stack,
};
