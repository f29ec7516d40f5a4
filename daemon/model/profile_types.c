#include "model/profile_types.h"

#include <ctype.h>

#include "model/ibs_metrics.h"

#define EVENT_PREFIX "pmu_"

const ProfileType profile_type_cpu = {"cpu", "ns", SOURCE_CPU, .counting = COUNTS_EACH_SAMPLE};
const ProfileType profile_type_wakeups = {"wakeups", "count", SOURCE_WAKEUPS, .counting = COUNTS_SAMPLES_WITH_STACKS};
const ProfileType profile_type_wakers = {"wakers", "count", SOURCE_WAKEUPS, .counting = COUNTS_NOTHING};
const ProfileType profile_type_timers = {"timers", "count", SOURCE_WAKEUPS, .counting = COUNTS_NOTHING};
const ProfileType profile_type_thread_time = {"thread_time", "ns", SOURCE_WAKEUPS, .counting = COUNTS_NOTHING};
const ProfileType profile_type_offcpu = {"offcpu", "ns", SOURCE_OFFCPU, .counting = COUNTS_SAMPLES_WITH_STACKS};
const ProfileType profile_type_runqueue = {"runqueue", "ns", SOURCE_OFFCPU, .counting = COUNTS_SAMPLES_WITH_STACKS};
const ProfileType profile_type_resident = {"resident", "bytes", SOURCE_MEMORY, COUNTS_NOTHING, .is_level = true};
const ProfileType profile_type_resident_at_exit = {"resident_at_exit", "bytes", SOURCE_MEMORY,
                                                   .counting = COUNTS_NOTHING};
const ProfileType profile_type_touched = {"touched", "bytes", SOURCE_MEMORY, .counting = COUNTS_EACH_SAMPLE};
const ProfileType profile_type_gpu_time = {"gpu_time", "ns", SOURCE_GPU, .counting = COUNTS_EACH_SAMPLE};
const ProfileType profile_type_gpu_wait = {"gpu_wait", "ns", SOURCE_GPU, .counting = COUNTS_EACH_SAMPLE};
const ProfileType profile_type_calls = {"calls", "count", SOURCE_SPANS, .counting = COUNTS_NOTHING};
const ProfileType profile_type_alloc_space = {"alloc_space", "bytes", SOURCE_HEAP, .counting = COUNTS_NOTHING};
const ProfileType profile_type_alloc_objects = {"alloc_objects", "count", SOURCE_HEAP, .counting = COUNTS_NOTHING};
const ProfileType profile_type_inuse_space = {"inuse_space", "bytes", SOURCE_HEAP, .counting = COUNTS_NOTHING};
const ProfileType profile_type_task_time = {"task_time", "count", SOURCE_TASKS, .counting = COUNTS_EACH_SAMPLE};
const ProfileType profile_type_event = {"event", "ns", SOURCE_EVENTS, .counting = COUNTS_EACH_SAMPLE};
const ProfileType profile_type_span = {"span", "ns", SOURCE_SPANS, .counting = COUNTS_NOTHING};
const ProfileType profile_type_callback = {"span", "ns", SOURCE_ROS2, .counting = COUNTS_NOTHING};
const ProfileType profile_type_process = {"process", "count", SOURCE_PROCESSES, .counting = COUNTS_NOTHING};
const ProfileType profile_type_heap_change = {"heap_change", "bytes", SOURCE_HEAP, .counting = COUNTS_NOTHING};

const struct WallPart wall_parts[WALL_PART_COUNT] = {
    {&profile_type_cpu, "running"}, {&profile_type_offcpu, "blocked"}, {&profile_type_runqueue, "runnable"}};

static const ProfileType *const types[] = {
    &profile_type_cpu,         &profile_type_wakeups,     &profile_type_wakers,
    &profile_type_timers,      &profile_type_thread_time, &profile_type_offcpu,
    &profile_type_runqueue,    &profile_type_resident,    &profile_type_resident_at_exit,
    &profile_type_touched,     &profile_type_gpu_time,    &profile_type_gpu_wait,
    &profile_type_calls,       &profile_type_alloc_space, &profile_type_alloc_objects,
    &profile_type_inuse_space, &profile_type_task_time};

void event_type_make(const char *event, bool is_time, EventType *ret)
{
    *ret = (EventType){{ret->name, is_time ? "ns" : "count", SOURCE_PMU, .counting = COUNTS_EACH_SAMPLE}, EVENT_PREFIX};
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

/* The sources that keep a table of types of their own. */
static const struct {
    const ProfileType *types;
    size_t count;
} type_tables[] = {{ibs_types, COUNT_OF(ibs_types)}};

const ProfileType *profile_type_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (string_equal(types[i]->name, name))
            return types[i];
    for (size_t table = 0; table < COUNT_OF(type_tables); table++)
        for (size_t i = 0; i < type_tables[table].count; i++)
            if (string_equal(type_tables[table].types[i].name, name))
                return &type_tables[table].types[i];
    return NULL;
}

const char *track_type_command(const char *name)
{
    if (string_equal(name, profile_type_span.name))
        return "spans";
    if (string_equal(name, profile_type_heap_change.name))
        return "report heap";
    if (string_equal(name, profile_type_process.name))
        return "ps";
    return NULL;
}

bool profile_type_is_memory(const char *name)
{
    return profile_type_source(name) == SOURCE_BIT(SOURCE_HEAP);
}

bool profile_type_is_level(const char *name)
{
    const ProfileType *known = profile_type_find(name);
    return known && known->is_level;
}

bool profile_type_is_of_waits(const char *name)
{
    return profile_type_source(name) & (SOURCE_BIT(SOURCE_WAKEUPS) | SOURCE_BIT(SOURCE_OFFCPU));
}

SourceSet profile_type_source(const char *name)
{
    const ProfileType *known = profile_type_find(name);
    if (known)
        return SOURCE_BIT(known->source);
    return string_after(name, EVENT_PREFIX) ? SOURCE_BIT(SOURCE_PMU) : 0;
}

const ProfileType *profile_type_default(SourceSet set)
{
    if (sources_have(set, SOURCE_IMPORTED))
        set &= SOURCE_BIT(SOURCE_CPU);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (sources_have(set, types[i]->source) && !source_has_trait(types[i]->source, SOURCE_MAY_LACK_TYPES))
            return types[i];
    return NULL;
}
