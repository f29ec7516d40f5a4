#include "model/sources.h"

#include <assert.h>
#include <stdio.h>

#define SEPARATORS ", "

#define SAMPLED (SOURCE_IS_CHOICE | SOURCE_NEEDS_BPF | SOURCE_INTERRUPTS)
#define OF_SCHEDULER (SOURCE_IS_CHOICE | SOURCE_NEEDS_BPF | SOURCE_IS_BATCHED | SOURCE_IS_STORED_APART)
#define POLLED (SOURCE_IS_CHOICE | SOURCE_LOSES_POINTS)
#define PROBED (SOURCE_IS_CHOICE | SOURCE_NEEDS_BPF | SOURCE_USES_UPROBES)

static const struct {
    const char *name;
    unsigned traits;
    const char *counter_prefixes[6];
} sources[SOURCE_COUNT] = {
    [SOURCE_CPU] = {"cpu", SAMPLED},
    [SOURCE_WAKEUPS] = {"wakeups", OF_SCHEDULER},
    [SOURCE_OFFCPU] = {"offcpu", OF_SCHEDULER},
    [SOURCE_MEMORY] = {"memory",
                       SOURCE_IS_CHOICE | SOURCE_NEEDS_BPF | SOURCE_IS_STORED_APART | SOURCE_COUNTS_SERVICES,
                       {"memory_", "process_"}},
    [SOURCE_PROCESSES] = {"processes", SOURCE_IS_CHOICE | SOURCE_NEEDS_BPF},
    [SOURCE_PRESSURE] = {"pressure",
                         POLLED | SOURCE_COUNTS_SERVICES,
                         {"pressure_", "cpu_steal", "cpu_throttled", "io_", "disk_", "network_"}},
    [SOURCE_POWER] = {"power", POLLED},
    [SOURCE_GPU] = {"gpu", POLLED | SOURCE_MAY_LACK_TYPES, {"gpu_"}},
    [SOURCE_PMU] = {"pmu", SAMPLED, {"pmu_", "uncore_"}},
    [SOURCE_IBS] = {"ibs", SAMPLED},
    [SOURCE_SPANS] = {"spans", PROBED},
    [SOURCE_ROS2] = {"ros2", PROBED},
    [SOURCE_HEAP] = {"heap", PROBED | SOURCE_LOSES_POINTS, {"heap_"}},
    [SOURCE_EVENTS] = {"events", 0},
    [SOURCE_IMPORTED] = {"imported", 0},
    [SOURCE_TASKS] = {"tasks", 0},
};

const char *source_name(SourceId id)
{
    assert(id < SOURCE_COUNT);
    return sources[id].name;
}

bool source_has_trait(SourceId id, SourceTrait trait)
{
    assert(id < SOURCE_COUNT);
    return sources[id].traits & trait;
}

SourceSet sources_with(SourceTrait trait)
{
    SourceSet set = 0;
    for (SourceId id = 0; id < SOURCE_COUNT; id++)
        if (source_has_trait(id, trait))
            set |= SOURCE_BIT(id);
    return set;
}

SourceId counter_source(const char *name)
{
    for (SourceId id = 0; id < SOURCE_COUNT; id++)
        for (size_t i = 0; i < COUNT_OF(sources[id].counter_prefixes); i++)
            if (sources[id].counter_prefixes[i] && string_after(name, sources[id].counter_prefixes[i]))
                return id;
    return SOURCE_POWER;
}

/* Moves past the next name. SOURCE_COUNT if it is unknown. */
static SourceId take_name(const char **at)
{
    const char *name = *at;
    size_t length = strcspn(name, SEPARATORS);
    *at += length + strspn(name + length, SEPARATORS);
    SourceId id = 0;
    while (id < SOURCE_COUNT && (strlen(source_name(id)) != length || memcmp(source_name(id), name, length) != 0))
        id++;
    return id;
}

int sources_parse(const char *list, SourceSet *ret, Error *error)
{
    SourceSet set = 0;
    const char *at = list + strspn(list, SEPARATORS);
    do {
        const char *name = at;
        SourceId id = take_name(&at);
        if (id == SOURCE_COUNT || !source_has_trait(id, SOURCE_IS_CHOICE))
            return error_set(error, -EINVAL, "there is no source '%.*s'; the sources are: %s",
                             (int)MINIMUM(strcspn(name, SEPARATORS), 64), name,
                             sources_format(sources_with(SOURCE_IS_CHOICE)).text);
        set |= SOURCE_BIT(id);
    } while (*at);
    *ret = set;
    return 0;
}

SourceList sources_format(SourceSet set)
{
    SourceList list = {""};
    SOURCES_EACH(id, set) {
        size_t length = strlen(list.text);
        snprintf(list.text + length, sizeof list.text - length, "%s%s", length ? "," : "", source_name(id));
    }
    return list;
}

SourceSet sources_read(const char *list)
{
    SourceSet set = 0;
    while (*list)
        set |= SOURCE_BIT(take_name(&list));
    return set & SOURCES_ALL;
}
