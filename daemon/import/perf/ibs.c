#include "import/perf/ibs.h"

#include "decode/ibs.h"

/* On AMD, a precise event of the core's own PMU is IBS too. */
static IbsUnit unit_of(const PerfHeader *header, const struct perf_event_attr *attributes)
{
    if (!(attributes->sample_type & PERF_SAMPLE_RAW))
        return IBS_UNIT_NONE;
    if (perf_header_is_pmu(header, attributes->type, "ibs_fetch"))
        return IBS_UNIT_FETCH;
    bool is_forwarded = attributes->precise_ip && string_after(header->cpu_id.text, "AuthenticAMD") &&
                        (attributes->type == PERF_TYPE_HARDWARE || attributes->type == PERF_TYPE_RAW);
    if (is_forwarded || perf_header_is_pmu(header, attributes->type, "ibs_op"))
        return IBS_UNIT_OP;
    return IBS_UNIT_NONE;
}

/* The CPU's id is "VENDOR,FAMILY,MODEL,STEPPING". */
static bool has_errata(const PerfHeader *header)
{
    const char *comma = strchr(header->cpu_id.text, ',');
    if (!comma)
        return false;
    char *rest;
    unsigned long family = strtoul(comma + 1, &rest, 10);
    return *rest && ibs_has_errata((unsigned)family, (unsigned)strtoul(rest + 1, NULL, 10));
}

const ProfileType *perf_ibs_type_of(const PerfHeader *header, const PerfEvent *event)
{
    return unit_of(header, &event->attributes) == IBS_UNIT_NONE ? NULL : &ibs_types[IBS_OPS];
}

void perf_ibs_add(Import *import, const PerfHeader *header, const PerfSample *fields, Sample *sample)
{
    IbsUnit unit = unit_of(header, &fields->event->attributes);
    IbsSample decoded;
    if (!ibs_decode(unit, has_errata(header), fields->raw.at, (size_t)(fields->raw.end - fields->raw.at), &decoded))
        return import_lose(import, SOURCE_IBS, LOSS_INVALID, 1);
    for (IbsMetric metric = 0; metric < IBS_METRIC_COUNT; metric++) {
        if (!(decoded.present >> metric & 1))
            continue;
        sample->type = &ibs_types[metric];
        sample->value = decoded.values[metric];
        import_add(import, sample);
    }
}
