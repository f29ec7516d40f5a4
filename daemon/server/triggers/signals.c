#include "server/triggers/signals.h"

#include "base/clock.h"
#include "model/window/window_summary.h"

void signals_release(Signals *signals)
{
    interner_release(&signals->names);
    array_release(&signals->services);
}

static void add_cell(const SummaryCell *cell, double length_ns, ServiceSignals *service)
{
    Measure measure = cell->key.measure;
    double share = (double)cell->value / length_ns;
    if (measure == MEASURE_CPU || measure == MEASURE_RUN)
        service->values[SIGNAL_CPU] = MAXIMUM(service->values[SIGNAL_CPU], share);
    else if (measure_holds_up(measure))
        service->values[SIGNAL_WAITING] += share;
    else if (measure == MEASURE_SIZE)
        service->size_bytes = cell->value;
}

static void add_pressure(const Window *window, Signals *signals)
{
    ARRAY_EACH(item, &window->points) {
        Counter counter = counter_unpack(interner_key(&window->counters, item->counter),
                                         interner_key_size(&window->counters, item->counter));
        const char *name = labels_get(counter.labels, LABEL_SERVICE);
        uint32_t id;
        if (!string_after(counter.name, "pressure_") || !*name ||
            !interner_find(&signals->names, name, strlen(name), &id))
            continue;
        double *value = &signals->services.items[id].values[SIGNAL_PRESSURE];
        *value = MAXIMUM(*value, item->point.value);
    }
}

static void add_growth(const Signals *before, Signals *signals)
{
    double seconds = (double)(int64_t)(signals->end_ns - before->end_ns) / NS_PER_S;
    for (uint32_t id = 0, earlier; seconds > 0 && id < signals->names.count; id++) {
        ServiceSignals *service = &signals->services.items[id];
        if (!interner_find(&before->names, interner_key(&signals->names, id), interner_key_size(&signals->names, id),
                           &earlier))
            continue;
        uint64_t earlier_bytes = before->services.items[earlier].size_bytes;
        if (earlier_bytes)
            service->values[SIGNAL_MEMORY_GROWTH] = ((double)service->size_bytes - (double)earlier_bytes) / seconds;
    }
}

int signals_measure(const Window *window, const Signals *before, Signals *signals)
{
    SCOPED(summary_release) Summary summary = {0};
    int64_t length_ns = MAXIMUM(window->end_ns - window->start_ns, 1);
    window_summarise(window, &summary);
    if (summary.failed || ARRAY_EXTEND(&signals->services, summary.names.count) < 0)
        return -ENOMEM;
    signals->names = EXCHANGE(summary.names, (Interner){0});
    signals->end_ns = window->serial + (uint64_t)length_ns;
    ARRAY_EACH(sum, &summary.sums)
        add_cell(&sum->cell, (double)length_ns, &signals->services.items[sum->cell.key.subject]);
    add_pressure(window, signals);
    add_growth(before, signals);
    return 0;
}
