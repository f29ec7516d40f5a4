#include "model/sources.h"

#include <stdio.h>

#define SEPARATORS ", "

const ProfileType profile_type_cpu = {"cpu", "ns", SOURCE_CPU};
const ProfileType profile_type_wakeups = {"wakeups", "count", SOURCE_WAKEUPS};
const ProfileType profile_type_wakers = {"wakers", "count", SOURCE_WAKEUPS};
const ProfileType profile_type_timers = {"timers", "count", SOURCE_WAKEUPS};
const ProfileType profile_type_thread_time = {"thread_time", "ns", SOURCE_WAKEUPS};
const ProfileType profile_type_offcpu = {"offcpu", "ns", SOURCE_OFFCPU};
const ProfileType profile_type_runqueue = {"runqueue", "ns", SOURCE_OFFCPU};
const ProfileType profile_type_event = {"event", "ns", SOURCE_EVENTS};

const struct WallPart wall_parts[WALL_PART_COUNT] = {
    {&profile_type_cpu, "running"}, {&profile_type_offcpu, "blocked"}, {&profile_type_runqueue, "runnable"}};

static const ProfileType *const types[] = {&profile_type_cpu,     &profile_type_wakeups,     &profile_type_wakers,
                                           &profile_type_timers,  &profile_type_thread_time, &profile_type_offcpu,
                                           &profile_type_runqueue};

const char *source_name(SourceId id)
{
    static const char *const names[SOURCE_COUNT] = {
        [SOURCE_CPU] = "cpu",     [SOURCE_WAKEUPS] = "wakeups", [SOURCE_OFFCPU] = "offcpu",
        [SOURCE_POWER] = "power", [SOURCE_EVENTS] = "events",   [SOURCE_QUIET] = "quiet",
    };
    return names[id];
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
        if (id >= SOURCE_CHOICE_COUNT)
            return error_set(error, -EINVAL, "there is no source '%.*s'; the sources are: %s",
                             (int)MINIMUM(strcspn(name, SEPARATORS), 64), name,
                             sources_format(SOURCE_BIT(SOURCE_CHOICE_COUNT) - 1).text);
        set |= SOURCE_BIT(id);
    } while (*at);
    *ret = set;
    return 0;
}

ShortText sources_format(SourceSet set)
{
    ShortText list = {""};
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

const ProfileType *profile_type_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (string_equal(types[i]->name, name))
            return types[i];
    return NULL;
}

const ProfileType *profile_type_default(SourceSet set)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (set & SOURCE_BIT(types[i]->source))
            return types[i];
    return NULL;
}
