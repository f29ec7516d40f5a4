/* The sources by name, and what any layer may know of each. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* The store keeps names and not these numbers, so a new source may go anywhere. */
typedef enum SourceId {
    SOURCE_CPU,
    SOURCE_WAKEUPS,
    SOURCE_OFFCPU,
    SOURCE_MEMORY,
    SOURCE_PROCESSES,
    SOURCE_PRESSURE,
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
    SOURCE_MAY_LACK_TYPES = 1 << 7,  /* on most machines it has only counters */
    SOURCE_COUNTS_SERVICES = 1 << 8, /* its counters are named by services, and so keep to their shares of labels */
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
