/* The thread that polls the GPUs, since a driver may take its time or hang. These calls never wait for one. */
#pragma once

#include "jobs/job.h"
#include "source/gpu/driver.h"

typedef struct GpuWatch GpuWatch;

/* All of it is copied. */
typedef struct GpuWatchOptions {
    const char *sysfs;
    const StringArray *counters;
    const Scope *scope;
    const Jobs *jobs;
    uint64_t interval_ns;
    bool is_recording;
} GpuWatchOptions;

int gpu_watch_start(const GpuWatchOptions *options, GpuWatch **ret);

/* A thread that is stuck is left to free it. */
void gpu_watch_free(GpuWatch *watch);

/* An eventfd, for the end of a poll that gpu_watch_is_behind has asked about, and for the first GPU. */
int gpu_watch_fd(const GpuWatch *watch);

/* Whether a poll is under way or overdue. With `is_last` it has one more made, and then none. */
bool gpu_watch_is_behind(GpuWatch *watch, bool is_last);

void gpu_watch_set_scope(GpuWatch *watch, const Scope *scope);

/* Has it read the maps of bpf/gpu.bpf.c too. Copies the descriptors. */
void gpu_watch_set_maps(GpuWatch *watch, int work_fd, int memory_fd);

/* Appends the points so far as events, in parts as gpu_readings_take does. */
bool gpu_watch_take(GpuWatch *watch, uint32_t *next, Buffer *events);

/* Names the devices, and returns how many there are. */
size_t gpu_watch_describe(GpuWatch *watch, Error *note);
void gpu_watch_list_problems(GpuWatch *watch, StringArray *problems);
uint64_t gpu_watch_spent_ns(const GpuWatch *watch);
