/*
 * Reads the kernel's map of wakeups. An entry is deleted only once its window is over, so no program can be adding to
 * it; until then, each reading tells what it has gained.
 */
#pragma once

#include "base/interner.h"
#include "decode/event.h"

/* A zeroed one is ready. */
typedef struct WakeupCounts {
    Interner keys; /* of the entries that the last reading left */
    ARRAY(WakeupCount) told;
    uint64_t read_ns;
    size_t entries; /* that it met */
} WakeupCounts;

void wakeup_counts_release(WakeupCounts *counts);

/* Appends CountEvents. After a failure, the next reading tells what this one could not. */
int wakeup_counts_read(WakeupCounts *counts, int map_fd, uint64_t window_ns, Buffer *events);
