/* The types of profile that the sources deliver under fixed names, and what is known of a type by its name. */
#pragma once

#include "model/profile_type.h"

extern const ProfileType profile_type_cpu, profile_type_wakeups, profile_type_wakers, profile_type_timers,
    profile_type_thread_time, profile_type_offcpu, profile_type_runqueue, profile_type_gpu_time, profile_type_gpu_wait,
    profile_type_calls, profile_type_alloc_space, profile_type_alloc_objects, profile_type_inuse_space;

/* The first is a level. The second has the last such state of each process that has ended, once. */
extern const ProfileType profile_type_resident, profile_type_resident_at_exit, profile_type_touched;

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
extern const ProfileType profile_type_span, profile_type_callback, profile_type_heap_change, profile_type_process;

/* The command of profctl that shows the tracks of a type; NULL for any other type. */
const char *track_type_command(const char *name);

/* See ProfileType. */
bool profile_type_is_level(const char *name);

/* Whether its stacks end where a thread waits or wakes another, which is in the kernel and says little. */
bool profile_type_is_of_waits(const char *name);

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
