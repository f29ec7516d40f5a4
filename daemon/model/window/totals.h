/* Running totals for each service, and the counters' latest values: what Prometheus scrapes. Its size is bounded. */
#pragma once

#include "base/map.h"
#include "model/window/window.h"

#define TOTALS_MAX_SERVICES 256
#define TOTALS_MAX_COUNTERS 8192

typedef enum Total {
    TOTAL_CPU_NS,
    TOTAL_BLOCKED_NS,
    TOTAL_RUNNABLE_NS,
    TOTAL_STARTS,
    TOTAL_RESTARTS,
    TOTAL_DEPLOYS,
    TOTAL_GOOD_EXITS,
    TOTAL_FAILED_EXITS,
    TOTAL_OOM_KILLS,
    TOTAL_IDLE_WAKEUPS,
    TOTAL_WAKEUPS_BY_TIMER,
    TOTAL_WAKEUPS_BY_IRQ,
    TOTAL_WAKEUPS_BY_SOFTIRQ,
    TOTAL_WAKEUPS_BY_TASK,
    TOTAL_COUNT,
} Total;

typedef struct ServiceTotals {
    char name[256];
    uint64_t seen_serial; /* of the last window that had it */
    uint64_t values[TOTAL_COUNT];
    uint64_t waiting_ns[REASON_COUNT];
} ServiceTotals;

/* A zeroed one is empty. */
typedef struct Totals {
    Map services;
    SourceSet sources;
    int64_t collected_ns[SOURCE_COUNT];
    int64_t end_ns;  /* of the last window */
    uint64_t serial; /* likewise */
    CounterSet counters;
    uint64_t counters_serial;
} Totals;

void totals_release(Totals *totals);

/* Adds a window's last snapshot. 0 or -ENOMEM. */
int totals_add(Totals *totals, const Window *window);
