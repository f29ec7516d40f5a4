/* The counters that Android's drivers give through tracepoints: the GPU time of users, and the memory of processes. */
#pragma once

#include "source/gpu/driver.h"

/* Adds a reader of the two maps of bpf/gpu.bpf.c, and takes over their descriptors. */
void gpu_traced_add(GpuContext *context, int work_fd, int memory_fd);
