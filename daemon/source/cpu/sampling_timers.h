/* The cpu-clock events that run the cpu source's program, and the redrawing of their periods. See bpf/tick.h. */
#pragma once

#include <systemd/sd-event.h>

#include "base/array.h"

typedef struct SamplingTimers SamplingTimers;

typedef struct SamplingTimersOptions {
    sd_event *loop;
    uint32_t frequency_hz;
    bool is_quiet;
    int program_fd;  /* it gets a timer's index as its cookie */
    int states_fd;   /* an array of TimerState that can be mapped */
    size_t capacity; /* of that array */
} SamplingTimersOptions;

int sampling_timers_new(const SamplingTimersOptions *options, SamplingTimers **ret);
void sampling_timers_free(SamplingTimers *timers);

/* Starts a timer on a CPU: for a cgroup's tasks, or for all if `cgroup_fd` is -1. -ENODEV if the CPU is offline. */
int sampling_timers_add(SamplingTimers *timers, int cpu, int cgroup_fd);

/* Stops them all. */
void sampling_timers_clear(SamplingTimers *timers);
