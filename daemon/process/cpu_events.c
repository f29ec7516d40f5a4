#include "process/cpu_events.h"

void cpu_events_define(CpuEvents *events, const TypeEvent *definition)
{
    CpuEvent *event = &events->all[definition->event];
    event_type_make(definition->name, definition->is_time, &event->type);
    event->ibs_unit = definition->ibs_unit;
    event->has_errata = definition->has_errata;
}

void cpu_events_add(const CpuEvents *events, const SampleRecord *record, Sample *sample, Sink *sink)
{
    const SampleDetail *detail = sample_detail(record);
    const CpuEvent *event = &events->all[detail->event % SAMPLE_MAX_EVENTS];
    if (!event->type.type.name)
        return sink->lose(sink, SOURCE_PMU, LOSS_INVALID, 1);
    if (event->ibs_unit == IBS_UNIT_NONE) {
        sample->type = &event->type.type;
        sample->value = detail->weight;
        return sink->add(sink, sample);
    }

    IbsSample decoded;
    if (!ibs_decode(event->ibs_unit, event->has_errata, detail->raw, MINIMUM(detail->raw_bytes, sizeof detail->raw),
                    &decoded))
        return sink->lose(sink, SOURCE_IBS, LOSS_INVALID, 1);
    for (IbsMetric metric = 0; metric < IBS_METRIC_COUNT; metric++)
        if (decoded.present >> metric & 1) {
            sample->type = &ibs_types[metric];
            sample->value = (uint64_t)decoded.values[metric] * record->thinning;
            sink->add(sink, sample);
        }
}
