#include "model/sources.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>

#include "model/ibs_metrics.h"

#define SEPARATORS ", "
#define EVENT_PREFIX "pmu_"

const ProfileType profile_type_cpu = {"cpu", "ns", SOURCE_CPU, COUNTS_EACH_SAMPLE};
const ProfileType profile_type_wakeups = {"wakeups", "count", SOURCE_WAKEUPS, COUNTS_SAMPLES_WITH_STACKS};
const ProfileType profile_type_wakers = {"wakers", "count", SOURCE_WAKEUPS, COUNTS_NOTHING};
const ProfileType profile_type_timers = {"timers", "count", SOURCE_WAKEUPS, COUNTS_NOTHING};
const ProfileType profile_type_thread_time = {"thread_time", "ns", SOURCE_WAKEUPS, COUNTS_NOTHING};
const ProfileType profile_type_offcpu = {"offcpu", "ns", SOURCE_OFFCPU, COUNTS_EACH_SAMPLE};
const ProfileType profile_type_runqueue = {"runqueue", "ns", SOURCE_OFFCPU, COUNTS_EACH_SAMPLE};
const ProfileType profile_type_gpu_time = {"gpu_time", "ns", SOURCE_GPU, COUNTS_EACH_SAMPLE};
const ProfileType profile_type_gpu_wait = {"gpu_wait", "ns", SOURCE_GPU, COUNTS_EACH_SAMPLE};
const ProfileType profile_type_calls = {"calls", "count", SOURCE_SPANS, COUNTS_NOTHING};
const ProfileType profile_type_alloc_space = {"alloc_space", "bytes", SOURCE_HEAP, COUNTS_NOTHING};
const ProfileType profile_type_alloc_objects = {"alloc_objects", "count", SOURCE_HEAP, COUNTS_NOTHING};
const ProfileType profile_type_inuse_space = {"inuse_space", "bytes", SOURCE_HEAP, COUNTS_NOTHING};
const ProfileType profile_type_task_time = {"task_time", "count", SOURCE_TASKS, COUNTS_EACH_SAMPLE};
const ProfileType profile_type_event = {"event", "ns", SOURCE_EVENTS, COUNTS_EACH_SAMPLE};
const ProfileType profile_type_span = {"span", "ns", SOURCE_SPANS, COUNTS_NOTHING};
const ProfileType profile_type_callback = {"span", "ns", SOURCE_ROS2, COUNTS_NOTHING};
const ProfileType profile_type_heap_change = {"heap_change", "bytes", SOURCE_HEAP, COUNTS_NOTHING};

const struct WallPart wall_parts[WALL_PART_COUNT] = {
    {&profile_type_cpu, "running"}, {&profile_type_offcpu, "blocked"}, {&profile_type_runqueue, "runnable"}};

static const ProfileType *const types[] = {
    &profile_type_cpu,         &profile_type_wakeups,  &profile_type_wakers,      &profile_type_timers,
    &profile_type_thread_time, &profile_type_offcpu,   &profile_type_runqueue,    &profile_type_gpu_time,
    &profile_type_gpu_wait,    &profile_type_calls,    &profile_type_alloc_space, &profile_type_alloc_objects,
    &profile_type_inuse_space, &profile_type_task_time};

#define SAMPLED (SOURCE_IS_CHOICE | SOURCE_NEEDS_BPF | SOURCE_INTERRUPTS)
#define OF_SCHEDULER (SOURCE_IS_CHOICE | SOURCE_NEEDS_BPF | SOURCE_IS_BATCHED | SOURCE_IS_STORED_APART)
#define POLLED (SOURCE_IS_CHOICE | SOURCE_LOSES_POINTS)
#define PROBED (SOURCE_IS_CHOICE | SOURCE_NEEDS_BPF | SOURCE_USES_UPROBES)

static const struct {
    const char *name;
    unsigned traits;
    const char *counter_prefixes[2];
} sources[SOURCE_COUNT] = {
    [SOURCE_CPU] = {"cpu", SAMPLED},
    [SOURCE_WAKEUPS] = {"wakeups", OF_SCHEDULER},
    [SOURCE_OFFCPU] = {"offcpu", OF_SCHEDULER},
    [SOURCE_POWER] = {"power", POLLED},
    [SOURCE_GPU] = {"gpu", POLLED, {"gpu_"}},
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

void event_type_make(const char *event, bool is_time, EventType *ret)
{
    *ret = (EventType){{ret->name, is_time ? "ns" : "count", SOURCE_PMU, COUNTS_EACH_SAMPLE}, EVENT_PREFIX};
    size_t length = strlen(ret->name);
    bool is_modifier = false;
    for (const char *at = event; *at && length < sizeof ret->name - 1; at++) {
        if (isascii(*at) && isalnum(*at) && (!is_modifier || *at == 'u' || *at == 'k'))
            ret->name[length++] = (char)tolower(*at);
        else if (!isalnum((unsigned char)*at) && ret->name[length - 1] != '_')
            ret->name[length++] = '_';
        /* Of modifiers such as :uppp, only those count that say what is left out. */
        if (*at == ':' || *at == '/')
            is_modifier = strspn(at + 1, "ukhpPGH") == strcspn(at + 1, ":/");
    }
    ret->name[length - (ret->name[length - 1] == '_' && length > strlen(EVENT_PREFIX))] = '\0';
}

const ProfileType *profile_type_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (string_equal(types[i]->name, name))
            return types[i];
    for (size_t i = 0; i < COUNT_OF(ibs_types); i++)
        if (string_equal(ibs_types[i].name, name))
            return &ibs_types[i];
    return NULL;
}

const char *track_type_command(const char *name)
{
    return string_equal(name, profile_type_span.name)          ? "spans"
           : string_equal(name, profile_type_heap_change.name) ? "report heap"
                                                               : NULL;
}

bool profile_type_is_memory(const char *name)
{
    return profile_type_source(name) == SOURCE_BIT(SOURCE_HEAP);
}

SourceSet profile_type_source(const char *name)
{
    const ProfileType *known = profile_type_find(name);
    return known ? SOURCE_BIT(known->source) : string_after(name, EVENT_PREFIX) ? SOURCE_BIT(SOURCE_PMU) : 0;
}

const ProfileType *profile_type_default(SourceSet set)
{
    if (sources_have(set, SOURCE_IMPORTED))
        set &= SOURCE_BIT(SOURCE_CPU);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (sources_have(set, types[i]->source) && types[i]->source != SOURCE_GPU)
            return types[i];
    return NULL;
}
