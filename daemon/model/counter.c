#include "model/counter.h"

#include "base/saturate.h"

const MemoryCounters memory_counters_of_service = {COUNTER_MEMORY_ANONYMOUS, "memory_file", "memory_shared",
                                                   "memory_swap"};
const MemoryCounters memory_counters_of_process = {"process_anonymous", "process_file", "process_shared",
                                                   "process_swap"};

bool counter_has_own_label(const char *name)
{
    static const char *const names[] = {"battery", "cpu",       LABEL_DEVICE, "domain",     LABEL_ENGINE, LABEL_EVENT,
                                        "gpu",     LABEL_LEVEL, LABEL_REGION, LABEL_SENSOR, "state"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (string_equal(name, names[i]))
            return true;
    return false;
}

void point_sum_add(PointSum *sum, Point point, double least, double most)
{
    if (!sum->duration_ns)
        *sum = (PointSum){.start_ns = point.start_ns, .least = least, .most = most};
    sum->start_ns = MINIMUM(sum->start_ns, point.start_ns);
    saturate_add(&sum->duration_ns, point.duration_ns);
    sum->integral_ns += point.value * (double)point.duration_ns;
    sum->least = MINIMUM(sum->least, least);
    sum->most = MAXIMUM(sum->most, most);
}

/* Rounding must not take the mean of equal values past them. */
Point point_sum_mean(const PointSum *sum)
{
    double mean = sum->integral_ns / (double)sum->duration_ns;
    return (Point){sum->start_ns, sum->duration_ns, MINIMUM(MAXIMUM(mean, sum->least), sum->most)};
}

void counter_pack(const Counter *counter, Buffer *out)
{
    labels_add(out, counter->name, counter->unit);
    buffer_append(out, counter->labels.bytes, counter->labels.size);
}

Counter counter_unpack(const char *bytes, size_t size)
{
    const char *unit = label_value(bytes), *labels = label_value(unit);
    return (Counter){bytes, unit, {labels, size - (size_t)(labels - bytes)}};
}

void counter_set_release(CounterSet *set)
{
    interner_release(&set->counters);
    array_release(&set->sums);
    array_release(&set->points);
}
