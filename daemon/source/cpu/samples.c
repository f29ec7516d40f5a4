#include "source/cpu/samples.h"

#include "decode/runtimes/go_labels.h"

/* `room` holds them if the sample has labels of its own. 0 or -ENOMEM. */
static int find_labels(Labeler *labeler, const SampleRecord *record, Buffer *room, Labels *ret)
{
    int r = labeler_label(labeler, record, ret);
    if (r < 0 || !sample_has_go_labels(record))
        return r;
    buffer_append(room, ret->bytes, ret->size);
    go_labels_append(record, room);
    *ret = labels_in(room);
    return room->failed ? -ENOMEM : 0;
}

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
    SCOPED(buffer_release) Buffer room = {0};
    if (find_labels(context->labeler, record, &room, &sample.labels) < 0)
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
