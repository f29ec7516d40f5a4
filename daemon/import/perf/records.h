/* The records of a perf.data file: unpacked, and put into the order of their times, which they have only on each CPU.
 */
#pragma once

#include "import/perf/header.h"

/* One of the kernel's. `time_ns` is that of an earlier record if it has none. */
typedef struct PerfRecord {
    uint32_t type;
    uint16_t misc;
    uint64_t time_ns;
    Cursor body;
} PerfRecord;

/* Visits them all, and gives the header those that are for it. Damage after the first record ends it with a note. */
int perf_records_read(Import *import, PerfHeader *header, void (*visit)(void *context, const PerfRecord *record),
                      void *context, Error *error);
