/* What a user chooses about the GPU source. */
#pragma once

#include "base/array.h"

#define GPU_MAX_HISTORY_HZ 10
#define GPU_MAX_RECORDING_HZ 1000

typedef struct GpuOptions {
    uint32_t frequency_hz;
    StringArray counters; /* raw ones, by name */
} GpuOptions;
