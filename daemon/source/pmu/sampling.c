/* The part of the pmu source that samples the events which the user has chosen. */
#include "source/pmu/event_names.h"
#include "source/pmu/event_samples.h"
#include "source/pmu/sampler.h"

extern const SourceKind source_events;

static int events_open(const SourceSetup *setup, Source **ret, Error *error)
{
    const StringArray *names = &setup->options.events;
    if (names->count > PMU_MAX_EVENTS)
        return error_set(error, -EINVAL, "at most %d events can be chosen", PMU_MAX_EVENTS);
    SampledEventSpec specs[PMU_MAX_EVENTS] = {0};
    for (size_t i = 0; i < names->count; i++)
        specs[i].name = names->items[i];
    return sampler_open(&source_events, setup, specs, names->count, 0, ret, error);
}

static RingNeed events_ring_need(const SourceOptions *options)
{
    return (RingNeed){.timers = (uint32_t)options->events.count, .has_bursts = options->events.count > 0};
}

const SourceKind source_events = {
    .provides = SOURCE_BIT(SOURCE_PMU),
    .handler = &event_sample_handler,
    .ring_need = events_ring_need,
    .open = events_open,
    SAMPLER_CALLBACKS,
};
