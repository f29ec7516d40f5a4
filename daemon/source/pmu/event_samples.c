#include "source/pmu/event_samples.h"

#include "source/ibs/ibs.h"

typedef void (*RawDecoder)(RawFormat format, bool has_errata, const SampleRecord *record, Sample sample, Sink *sink);

static const RawDecoder raw_decoders[RAW_FORMAT_COUNT] = {
    [RAW_IBS_OP] = ibs_add_samples,
    [RAW_IBS_FETCH] = ibs_add_samples,
};

typedef struct SampledEventType {
    EventType type;
    uint8_t raw_format, has_errata;
} SampledEventType;

/* Windows point to its types. */
typedef struct EventSampleHandler {
    EventHandler handler;
    SampledEventType events[SAMPLE_MAX_EVENTS];
} EventSampleHandler;

static SampledEventType *event_of(EventHandler *handler, uint32_t number)
{
    return &CONTAINER_OF(handler, EventSampleHandler, handler)->events[number % SAMPLE_MAX_EVENTS];
}

static void take_event(EventHandler *handler, const Event *header)
{
    const TypeEvent *definition = (const TypeEvent *)header;
    SampledEventType *event = event_of(handler, definition->event);
    event_type_make(definition->name, definition->is_time, &event->type);
    event->raw_format = definition->raw_format;
    event->has_errata = definition->has_errata;
}

static void take_stack(EventHandler *handler, const SampleRecord *record, const Stack *stack)
{
    Sink *sink = handler->context->sink;
    const SampleDetail *detail = sample_detail(record);
    const SampledEventType *event = event_of(handler, detail->event);
    Sample sample = {
        .type = &event->type.type,
        .time_ns = record->header.time_ns,
        .value = detail->weight,
        .process = {record->process_start_ns, record->pid},
        .stack = stack,
    };
    if (labeler_label(handler->context->labeler, record, &sample.labels) < 0)
        sink->lose(sink, SOURCE_PMU, LOSS_NO_MEMORY, 1);
    else if (!event->type.type.name || event->raw_format >= RAW_FORMAT_COUNT)
        sink->lose(sink, SOURCE_PMU, LOSS_INVALID, 1);
    else if (event->raw_format != RAW_NONE)
        raw_decoders[event->raw_format]((RawFormat)event->raw_format, event->has_errata, record, sample, sink);
    else
        sink->add(sink, &sample);
}

const EventHandlerKind event_sample_handler = {
    .size = sizeof(EventSampleHandler),
    .event_kinds = {EVENT_TYPE},
    .purposes = PURPOSE_BIT(SAMPLE_OF_EVENT),
    .take_event = take_event,
    .take_stack = take_stack,
};
