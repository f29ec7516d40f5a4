/* The points that the GPU thread has measured, until the event loop takes them. Any thread may call these. */
#pragma once

#include <pthread.h>

#include "model/counter.h"

typedef struct GpuTrack {
    Points points;
    double last;
    bool has_last;
} GpuTrack;

typedef struct GpuReadings {
    pthread_mutex_t lock;
    Interner counters; /* packed */
    ARRAY(GpuTrack) tracks;
    uint32_t generation;
    size_t point_count;
    uint64_t lost;
} GpuReadings;

#define GPU_READINGS_EMPTY ((GpuReadings){PTHREAD_MUTEX_INITIALIZER, .generation = 1})

void gpu_readings_release(GpuReadings *readings);

/* Saves finding a counter anew at each poll. A zeroed one is ready. */
typedef struct GpuMemo {
    uint32_t generation, track;
} GpuMemo;

/* False, and nothing is added, if the memo does not know its counter. */
bool gpu_readings_add_known(GpuReadings *readings, const GpuMemo *memo, Point point);

/* With `is_late`, the point is a momentary reading after a long time, and the one before stands for its first half. */
void gpu_readings_add(GpuReadings *readings, const Counter *counter, GpuMemo *memo, Point point, bool is_late);

/* Appends them as events, and forgets them. */
void gpu_readings_take(GpuReadings *readings, Buffer *events);
