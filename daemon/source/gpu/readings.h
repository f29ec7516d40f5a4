/* The points that the GPU thread has measured, until the event loop takes them. Only that thread may add. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "model/counter.h"

typedef struct GpuTrack {
    Points points;
    double last;
    bool has_last;
} GpuTrack;

/* Saves finding a counter anew at each poll. A zeroed one is ready. */
typedef struct GpuMemo {
    uint32_t generation, track;
} GpuMemo;

typedef struct GpuStaged {
    GpuMemo memo;
    Point point;
} GpuStaged;

typedef struct GpuReadings {
    pthread_mutex_t lock;
    Interner counters; /* packed */
    ARRAY(GpuTrack) tracks;
    _Atomic uint32_t generation;
    size_t point_count;
    uint64_t lost;

    /*
     * A poll finds the caches cold, and would miss once for each track. So it appends here, without the lock, and the
     * points go to their tracks some polls at a time.
     */
    GpuStaged staged[1024];
    _Atomic size_t staged_count;
    size_t unstaged_count;
} GpuReadings;

#define GPU_READINGS_EMPTY ((GpuReadings){PTHREAD_MUTEX_INITIALIZER, .generation = 1})

void gpu_readings_release(GpuReadings *readings);

void gpu_readings_clear_stage(GpuReadings *readings);

/* False, and nothing is added, if the memo does not know its counter. */
static inline bool gpu_readings_add_known(GpuReadings *readings, const GpuMemo *memo, Point point)
{
    if (memo->generation != readings->generation)
        return false;
    if (readings->staged_count == COUNT_OF(readings->staged))
        gpu_readings_clear_stage(readings);
    size_t count = readings->staged_count;
    readings->staged[count] = (GpuStaged){*memo, point};
    atomic_store_explicit(&readings->staged_count, count + 1, memory_order_release);
    return true;
}

/* With `is_late`, the point is a momentary reading after a long time, and the one before stands for its first half. */
void gpu_readings_add(GpuReadings *readings, const Counter *counter, GpuMemo *memo, Point point, bool is_late);

/*
 * Appends some of them as events, and forgets those. *next starts as 0, and it returns true while there are more: a
 * buffer that is used again saves faulting in the memory for all at once.
 */
bool gpu_readings_take(GpuReadings *readings, uint32_t *next, Buffer *events);
