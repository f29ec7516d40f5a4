/* bpf/gpu.bpf.c on whichever of the GPU's tracepoints the kernel has. */
#pragma once

#include "source/gpu/watch.h"
#include "source/source.h"

typedef struct GpuHooks GpuHooks;

/* Loads the programs, and attaches none. -ENOENT, with no message, if the kernel has none of the tracepoints yet. */
int gpu_hooks_open(const SourceSetup *setup, GpuWatch *watch, GpuHooks **ret, Error *error);
void gpu_hooks_free(GpuHooks *hooks);

/* Attaches to those that are new, and follows the scope's cgroups. */
int gpu_hooks_attach(GpuHooks *hooks, Error *error);
void gpu_hooks_detach(GpuHooks *hooks);

void gpu_hooks_set_throttle(GpuHooks *hooks, Throttle throttle);

/* Appends the time that has been summed since the last call, and the losses. */
void gpu_hooks_flush(GpuHooks *hooks, Buffer *events);

uint64_t gpu_hooks_spent_ns(const GpuHooks *hooks);
