/* The counters of the source memory: the sizes of each service, and of its largest processes. */
#pragma once

#include "source/processes/lives.h"

/* From a record of a scan. */
void sizes_take(Life *life, const ProcessRecord *record);

/* Adds a point to each counter, for the processes that the scan has found. */
void sizes_tell(Lives *lives, const ScanEndEvent *scan);

static inline bool life_was_scanned(const Life *life, const ScanEndEvent *scan)
{
    return life->sized_ns >= scan->began_ns;
}
