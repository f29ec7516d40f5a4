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
    SOURCE_EVENTS,   /* the single events that a recording keeps */
    SOURCE_IMPORTED, /* the types of a foreign file. In a window that has it, the first of them is the default */
    SOURCE_TASKS,    /* FreeRTOS's tables */
    SOURCE_COUNT,
} SourceId;

/* What code outside a source's own folder may know of it. Each source has a row of these in sources.c. */
typedef enum SourceTrait {
    SOURCE_IS_CHOICE = 1 << 0,       /* users name it in `sources` */
    SOURCE_NEEDS_BPF = 1 << 1,       /* it cannot start without */
    SOURCE_INTERRUPTS = 1 << 2,      /* it samples by interrupting the chosen CPUs */
    SOURCE_IS_BATCHED = 1 << 3,      /* it counts in the kernel, and is complete only after a flush */
    SOURCE_IS_STORED_APART = 1 << 4, /* its chunks are in the second half of a window's. This is part of the format */
    SOURCE_USES_UPROBES = 1 << 5,    /* it costs microseconds a call, and so exists only in recordings */
    SOURCE_LOSES_POINTS = 1 << 6,    /* its losses make its counters wrong */
} SourceTrait;

typedef uint32_t SourceSet;

#define SOURCE_BIT(id) ((SourceSet)1 << (id))
#define SOURCES_ALL (SOURCE_BIT(SOURCE_COUNT) - 1)
#define SOURCES_EACH(id, set)                                                                                          \
    for (SourceId id = 0; id < SOURCE_COUNT; id++)                                                                     \
        if (sources_have(set, id))

static inline bool sources_have(SourceSet set, SourceId id)
{
    return set & SOURCE_BIT(id);
}

bool source_has_trait(SourceId id, SourceTrait trait);
SourceSet sources_with(SourceTrait trait);

/* The source that a counter belongs to, by the start of its name. Those of the machine as a whole count for power. */
SourceId counter_source(const char *name);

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

/* What status counts as one sample of a type's source. */
typedef enum SampleCounting {
    COUNTS_EACH_SAMPLE,
    COUNTS_SAMPLES_WITH_STACKS,
    COUNTS_NOTHING, /* the same occasion is counted elsewhere */
} SampleCounting;

typedef struct ProfileType {
    const char *name, *unit;
    SourceId source;
    SampleCounting counting;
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
