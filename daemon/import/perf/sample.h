/* The fields of perf's samples, whose layout each event chooses. */
#pragma once

#include "import/perf/header.h"

/* Its cursors point into the record. What the event does not record is zero or empty. */
typedef struct PerfSample {
    const PerfEvent *event;
    uint64_t address, time_ns, period, weight;
    uint32_t pid, tid, cpu;
    Cursor chain, raw, stack;
    Cursor branches; /* three words each, the latest first: from, to, and flags */
    uint64_t register_abi;
    Cursor registers;
} PerfSample;

/* False if its event is unknown, or if it is shorter than its event says. */
bool perf_sample_parse(const PerfHeader *header, Cursor body, PerfSample *ret);

/* The time of any record of the kernel's, and its event. False if it has no time. */
bool perf_record_time(const PerfHeader *header, uint32_t type, Cursor body, uint64_t *ret_ns,
                      const PerfEvent **ret_event);
