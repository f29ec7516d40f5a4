/* What the daemon shares with bpf/events.bpf.c and bpf/counts.bpf.c. */
#pragma once

#include "bpf/record.h"

enum {
    EVENT_IS_DRAWN = 1 << 0, /* the program runs at each occurrence, and chooses its samples itself */
    EVENT_IS_EXACT = 1 << 1, /* the registers that it gets have the address of an earlier instruction */
    EVENT_HAS_RAW = 1 << 2,
};

/* For each CPU. */
typedef struct EventTotals {
    __u64 spent_ns;
    __u64 runs[SAMPLE_MAX_EVENTS], periods[SAMPLE_MAX_EVENTS]; /* for any task */
} EventTotals;

/* They go in pairs, each of which is on the PMU as a whole or not at all, so that its ratio needs no scaling. */
typedef enum Counted {
    COUNTED_CYCLES,
    COUNTED_INSTRUCTIONS,
    COUNTED_CACHE_REFERENCES,
    COUNTED_CACHE_MISSES,
    COUNTED_BRANCHES,
    COUNTED_BRANCH_MISSES,
    COUNTED_PAGE_FAULTS,
    COUNTED_COUNT,
} Counted;

#define COUNTS_MAX_PROCESSES 8192
#define COUNTS_MAX_SUMS 65536

typedef struct CountReading {
    __u64 value, enabled_ns, running_ns;
} CountReading;

/* A process in one cgroup, between two flushes. */
typedef struct CountOwner {
    __u64 start_ns, exec_id, cgroups;
    __u32 pid, generation;
} CountOwner;

typedef struct CountKey {
    CountOwner owner;
    __u64 cpu;
} CountKey;

typedef struct CountSums {
    __u64 run_ns;
    CountReading events[COUNTED_COUNT];
} CountSums;

typedef struct CountIdentity {
    SampleRecord record;
    char cgroup[CGROUP_NAMES_ROOM];
} CountIdentity;
