/* The sources by name, and the profile types that each delivers. */
#pragma once

#include "base/error.h"
#include "base/text.h"

typedef enum SourceId {
    SOURCE_CPU,
    SOURCE_WAKEUPS,
    SOURCE_OFFCPU,
    SOURCE_POWER,
    SOURCE_GPU,
    SOURCE_PMU,
    SOURCE_IBS,
    SOURCE_SPANS,
    SOURCE_ROS2,
    SOURCE_HEAP,
    /* Not for users to choose: windows are marked with these. */
    SOURCE_EVENTS,    /* single events are kept, as in a recording */
    SOURCE_QUIET,     /* the cpu source sampled cgroups, and not CPUs */
    SOURCE_PAUSED,    /* a rest of this one is a pause, and so a rest of all */
    SOURCE_IMPORTED,  /* its types are those of a foreign file, and the first is the default */
    SOURCE_UNTIMED,   /* that file does not say how long it covers, so the window's length means nothing */
    SOURCE_TASKS,     /* it is a table of FreeRTOS */
    SOURCE_CONTINUED, /* it has what did not fit into the window before, and so the same time */
    SOURCE_SOME_CPUS, /* isolated CPUs, or those that the user left out, were not sampled */
    SOURCE_COUNT,
} SourceId;

#define SOURCE_CHOICE_COUNT SOURCE_EVENTS

typedef uint32_t SourceSet;

#define SOURCE_BIT(id) ((SourceSet)1 << (id))
#define SOURCES_ALL (SOURCE_BIT(SOURCE_COUNT) - 1)
#define SOURCES_OF_SCHEDULER (SOURCE_BIT(SOURCE_WAKEUPS) | SOURCE_BIT(SOURCE_OFFCPU))
#define SOURCES_WITHOUT_BPF (SOURCE_BIT(SOURCE_POWER) | SOURCE_BIT(SOURCE_GPU))
/* These cost microseconds a call, and so exist only in recordings. */
#define SOURCES_OF_UPROBES (SOURCE_BIT(SOURCE_SPANS) | SOURCE_BIT(SOURCE_ROS2) | SOURCE_BIT(SOURCE_HEAP))
#define SOURCES_EACH(id, set)                                                                                          \
    for (SourceId id = 0; id < SOURCE_COUNT; id++)                                                                     \
        if ((set)&SOURCE_BIT(id))

/* The name that is stored and shown. */
const char *source_name(SourceId id);

/* Parses a user's comma-separated list. */
int sources_parse(const char *list, SourceSet *ret, Error *error);

typedef struct SourceList {
    char text[160];
} SourceList;

/* A list as it is stored. Reading one passes over the names that this version does not know. */
SourceList sources_format(SourceSet set);
SourceSet sources_read(const char *list);

typedef struct ProfileType {
    const char *name, *unit;
    SourceId source;
} ProfileType;

extern const ProfileType profile_type_cpu, profile_type_wakeups, profile_type_wakers, profile_type_timers,
    profile_type_thread_time, profile_type_offcpu, profile_type_runqueue, profile_type_gpu_time, profile_type_gpu_wait,
    profile_type_calls, profile_type_alloc_space, profile_type_alloc_objects, profile_type_inuse_space;

/* From FreeRTOS's tables, in the unit of its clock. The labels give a table's number, and the sum of its times. */
extern const ProfileType profile_type_task_time;
#define LABEL_TABLE "table"
#define LABEL_TABLE_TOTAL "table_total"

/*
 * Beside a type whose stacks are estimated, the one with this ending has what the file said: each function's own cost
 * as a stack of one frame, and each call's as one of two. It is not listed.
 */
#define TYPE_EDGES_SUFFIX "__edges"

/* A sum that a query makes, of these types. Each gives its samples a state. */
#define TYPE_WALL "wall"
#define WALL_PART_COUNT 3

extern const struct WallPart {
    const ProfileType *type;
    const char *state;
} wall_parts[WALL_PART_COUNT];

/* That of the series which single events belong to. It has no profile. */
extern const ProfileType profile_type_event;

/* Those of tracks, which have no profile either. The first two differ only in their source. */
extern const ProfileType profile_type_span, profile_type_callback, profile_type_heap_change;

/* The command of profctl that shows the tracks of a type; NULL for any other type. */
const char *track_type_command(const char *name);

/* Whether it is one of the heap's profiles. */
bool profile_type_is_memory(const char *name);

/* The type of a CPU event's samples, such as pmu_cache_misses, with room for its name. */
typedef struct EventType {
    ProfileType type;
    char name[96];
} EventType;

/* Makes it from an event's name as users write that. It points into itself. */
void event_type_make(const char *event, bool is_time, EventType *ret);

/* NULL unless one of the sources delivers it under a fixed name. */
const ProfileType *profile_type_find(const char *name);

/* The source of a type, with the events' types too; none if it is unknown. */
SourceSet profile_type_source(const char *name);

/* The first type of the first of these sources that always has one, or NULL. */
const ProfileType *profile_type_default(SourceSet set);
