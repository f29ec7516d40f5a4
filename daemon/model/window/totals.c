#include "model/window/totals.h"

#include <stdio.h>

#include "base/clock.h"

/* A service that has been silent for this long is forgotten; the second holds while there is no room. */
#define SILENCE_NS NS_PER_DAY
#define CROWDED_SILENCE_NS (10 * NS_PER_MINUTE)

/* A window that was cut short may have no points, and then the earlier ones stand for this long. */
#define COUNTERS_LAST_NS NS_PER_MINUTE

void totals_release(Totals *totals)
{
    MAP_EACH(ServiceTotals, service, &totals->services)
        free(service);
    map_release(&totals->services);
    counter_set_release(&totals->counters);
}

static bool forget_if_silent(void *object, void *context)
{
    ServiceTotals *service = object;
    if (service->seen_serial >= *(const uint64_t *)context)
        return false;
    free(service);
    return true;
}

static ServiceTotals *service_named(Totals *totals, const char *name)
{
    ServiceTotals wanted = {0};
    snprintf(wanted.name, sizeof wanted.name, "%s", name);
    ServiceTotals *service = map_get(&totals->services, wanted.name);
    if (service)
        return service;
    if ((totals->services.count >= TOTALS_MAX_SERVICES || strlen(name) >= sizeof wanted.name) &&
        !string_equal(name, LABEL_OVERFLOW_VALUE))
        return service_named(totals, LABEL_OVERFLOW_VALUE);
    AUTO(free) ServiceTotals *added = malloc(sizeof *added);
    if (!added)
        return NULL;
    *added = wanted;
    return map_put(&totals->services, added) < 0 ? NULL : TAKE(added);
}

static Total total_of_cause(const char *cause)
{
    if (string_equal(cause, "timer"))
        return TOTAL_WAKEUPS_BY_TIMER;
    if (string_equal(cause, "irq"))
        return TOTAL_WAKEUPS_BY_IRQ;
    if (string_equal(cause, "softirq"))
        return TOTAL_WAKEUPS_BY_SOFTIRQ;
    return TOTAL_WAKEUPS_BY_TASK;
}

/* Waits come from offcpu where that is on, since it has their reasons. TOTAL_COUNT for none. */
static Total total_of(const Window *window, const WindowKey *key, Labels labels)
{
    if (key->type == &profile_type_cpu)
        return TOTAL_CPU_NS;
    if (key->type == &profile_type_wakeups)
        return total_of_cause(labels_get(labels, LABEL_CAUSE));

    bool is_state = key->type == &profile_type_thread_time && !sources_have(window->sources, SOURCE_OFFCPU);
    const char *state = is_state ? window_root_of(window, key->stack) : "";
    if (key->type == &profile_type_offcpu || string_equal(state, MARKER_BLOCKED))
        return TOTAL_BLOCKED_NS;
    if (key->type == &profile_type_runqueue || string_equal(state, MARKER_RUNNABLE))
        return TOTAL_RUNNABLE_NS;
    return TOTAL_COUNT;
}

static int add_entries(Totals *totals, const Window *window)
{
    AUTO(free) ServiceTotals **service_of = calloc(window->label_sets.count + 1, sizeof *service_of);
    if (!service_of)
        return -ENOMEM;
    ARRAY_EACH(entry, &window->entries) {
        uint32_t id = entry->key.labels;
        Labels labels = window_labels(window, id);
        Total total = total_of(window, &entry->key, labels);
        if (total == TOTAL_COUNT)
            continue;
        if (!service_of[id])
            service_of[id] = service_named(totals, labels_get(labels, LABEL_SERVICE));
        ServiceTotals *service = service_of[id];
        if (!service)
            return -ENOMEM;
        service->seen_serial = window->serial;
        service->values[total] += entry->value;
        WaitReason reason = entry->key.type->source == SOURCE_OFFCPU
                                ? wait_reason_find(labels_get(labels, LABEL_REASON))
                                : REASON_COUNT;
        if (reason != REASON_COUNT)
            service->waiting_ns[reason] += entry->value;
        if (total >= TOTAL_WAKEUPS_BY_TIMER && string_equal(labels_get(labels, LABEL_IDLE), "true"))
            service->values[TOTAL_IDLE_WAKEUPS] += entry->value;
    }
    return 0;
}

static Total total_of_exit(const char *exit)
{
    if (string_equal(exit, EXIT_OOM))
        return TOTAL_OOM_KILLS;
    return exit_is_failure(exit) ? TOTAL_FAILED_EXITS : TOTAL_GOOD_EXITS;
}

static int add_processes(Totals *totals, const Window *window)
{
    ARRAY_EACH(row, &window->processes.rows) {
        Labels labels = window_labels(window, row->key);
        const char *exit = labels_get(labels, LABEL_EXIT), *event = labels_get(labels, LABEL_EVENT);
        ServiceTotals *service = service_named(totals, labels_get(labels, LABEL_SERVICE));
        if (!service)
            return -ENOMEM;
        service->seen_serial = window->serial;
        if (row->kind != PROCESS_ROW_END) {
            service->values[TOTAL_STARTS] += row->count;
            service->values[TOTAL_RESTARTS] += string_equal(event, EVENT_OF_RESTART) ? row->count : 0;
            service->values[TOTAL_DEPLOYS] += string_equal(event, EVENT_OF_DEPLOY) ? row->count : 0;
        }
        if (row->kind != PROCESS_ROW_START && !string_equal(exit, EXIT_EXEC) && !string_equal(exit, EXIT_UNKNOWN))
            service->values[total_of_exit(exit)] += row->count;
    }
    return 0;
}

static int replace_counters(Totals *totals, const Window *window)
{
    if (!window->points.count && window->serial < totals->counters_serial + COUNTERS_LAST_NS)
        return 0;
    CounterSet *set = &totals->counters;
    counter_set_release(set);
    totals->counters_serial = window->serial;
    SCOPED(array_release) IdArray kept = {0};
    if (ARRAY_EXTEND(&kept, window->counters.count) < 0)
        return -ENOMEM;
    /* Those of single processes would make a new series for every pid. */
    for (uint32_t id = 0; id < window->counters.count && set->counters.count < TOTALS_MAX_COUNTERS; id++) {
        const char *packed = interner_key(&window->counters, id);
        size_t size = interner_key_size(&window->counters, id);
        if (*labels_get(counter_unpack(packed, size).labels, LABEL_PID))
            continue;
        if (ARRAY_EXTEND(&set->sums, set->counters.count + 1) < 0 ||
            interner_add(&set->counters, packed, size, &kept.items[id]) < 0) {
            counter_set_release(set);
            return -ENOMEM;
        }
        kept.items[id]++;
    }
    ARRAY_EACH(found, &window->points)
        if (kept.items[found->counter])
            point_sum_add(&set->sums.items[kept.items[found->counter] - 1], found->point, found->point.value,
                          found->point.value);
    return 0;
}

int totals_add(Totals *totals, const Window *window)
{
    totals->services.key_size = sizeof((ServiceTotals *)NULL)->name;
    totals->sources |= window->sources;
    totals->end_ns = window->end_ns;
    totals->serial = window->serial;
    SOURCES_EACH(source, window->sources & sources_with(SOURCE_IS_CHOICE))
        totals->collected_ns[source] += window->end_ns - window->start_ns;
    ARRAY_EACH(pause, &window->source_pauses)
        if (pause->source != PAUSE_OF_ALL_SOURCES && window->sources & SOURCE_BIT(pause->source))
            totals->collected_ns[pause->source] -= pause->range.end_ns - pause->range.start_ns;

    uint64_t silence_ns = totals->services.count >= TOTALS_MAX_SERVICES ? CROWDED_SILENCE_NS : SILENCE_NS;
    map_filter(&totals->services, forget_if_silent, &(uint64_t){window->serial - MINIMUM(window->serial, silence_ns)});
    return add_entries(totals, window) | add_processes(totals, window) | replace_counters(totals, window);
}
