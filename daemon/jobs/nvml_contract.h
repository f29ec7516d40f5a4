/*
 * What the daemon and the worker that runs NVIDIA's library say to each other, in packets on the socket for questions.
 * The worker begins with an NvmlGreeting. It then answers each device's index, as a uint32_t, with an NvmlAnswer.
 */
#pragma once

#include "base/error.h"

#define NVML_MAX_DEVICES 64
#define NVML_MAX_PROCESSES 512

/* A figure that the library does not give. */
#define NVML_ABSENT UINT64_MAX

typedef struct NvmlGreeting {
    Error failure; /* empty if the library has started */
    uint32_t count;
    struct {
        char name[96], pci_address[32];
    } devices[NVML_MAX_DEVICES];
} NvmlGreeting;

typedef enum NvmlFigure {
    NVML_BUSY_PERCENT,
    NVML_MEMORY_BUSY_PERCENT,
    NVML_MEMORY_USED,
    NVML_MEMORY_TOTAL,
    NVML_MILLIWATTS,
    NVML_CELSIUS,
    NVML_MEGAHERTZ,
    NVML_MEMORY_MEGAHERTZ,
    NVML_IS_THROTTLED,
    NVML_FIGURE_COUNT,
} NvmlFigure;

typedef enum NvmlEngine {
    NVML_SHADER,
    NVML_ENCODER,
    NVML_DECODER,
    NVML_ENGINE_COUNT,
} NvmlEngine;

typedef struct NvmlProcess {
    uint32_t pid, samples;
    uint64_t bytes;
    uint32_t percent_sums[NVML_ENGINE_COUNT], padding; /* over its samples */
} NvmlProcess;

/* It is sent only up to its last process. */
typedef struct NvmlAnswer {
    uint32_t is_lost, has_shares;
    uint64_t figures[NVML_FIGURE_COUNT];
    uint64_t process_count;
    NvmlProcess processes[NVML_MAX_PROCESSES];
} NvmlAnswer;
