#include "source/pmu/ibs.h"

#include <stdio.h>

#include "base/io.h"

#define CYCLES_PER_S 3000000000u
#define PERIOD_UNIT 16

uint64_t ibs_period_for(uint32_t frequency_hz)
{
    return ALIGN_UP((uint64_t)CYCLES_PER_S / frequency_hz, PERIOD_UNIT);
}

bool ibs_cpu_has_errata(void)
{
    char text[512] = "";
    AUTO(fclose) FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file || !fread(text, 1, sizeof text - 1, file))
        return false;
    const char *family = strstr(text, "cpu family\t:"), *model = strstr(text, "model\t\t:");
    if (!family || !model)
        return false;
    return ibs_has_errata((unsigned)strtoul(strchr(family, ':') + 1, NULL, 10),
                          (unsigned)strtoul(strchr(model, ':') + 1, NULL, 10));
}

void ibs_add_samples(IbsUnit unit, bool has_errata, const SampleRecord *record, Sample sample, Sink *sink)
{
    const SampleDetail *detail = sample_detail(record);
    IbsSample decoded;
    if (!ibs_decode(unit, has_errata, detail->raw, MINIMUM(detail->raw_bytes, sizeof detail->raw), &decoded))
        return sink->lose(sink, SOURCE_IBS, LOSS_INVALID, 1);
    for (IbsMetric metric = 0; metric < IBS_METRIC_COUNT; metric++) {
        if (!(decoded.present >> metric & 1))
            continue;
        sample.type = &ibs_types[metric];
        sample.value = (uint64_t)decoded.values[metric] * record->thinning;
        sink->add(sink, &sample);
    }
}
