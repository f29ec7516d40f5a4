#include "model/answer/series.h"

void series_set_release(SeriesSet *set)
{
    ARRAY_EACH(line, &set->lines)
        free(line->values);
    array_release(&set->lines);
    array_release(&set->ends_ns);
    array_release(&set->collected_ns);
    interner_release(&set->counters);
    quality_release(&set->quality);
}

double *series_set_add(SeriesSet *set, const Counter *counter)
{
    SCOPED(buffer_release) Buffer packed = {0};
    AUTO(free) double *values = calloc(set->ends_ns.count + 1, sizeof *values);
    uint32_t id;
    counter_pack(counter, &packed);
    if (!values || packed.failed || interner_add(&set->counters, packed.bytes, packed.size, &id) < 0 ||
        ARRAY_PUSH(&set->lines, (SeriesLine){id, values}) < 0)
        return NULL;
    return TAKE(values);
}
