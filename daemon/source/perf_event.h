/* Opening perf events, and the CPUs to open them on. */
#pragma once

#include <linux/perf_event.h>

#include "base/array.h"
#include "base/error.h"

/* Returns a descriptor. -ENODEV for a CPU that is offline. */
int perf_event_open(struct perf_event_attr *attributes, int pid, int cpu, unsigned long flags);

/* Describes a failure of perf_event_open, with its fix. */
int perf_event_explain(Error *error, int code, const char *purpose);

/* The same for an event on a cgroup; `way_out` is what else a user can do. */
int perf_event_explain_cgroup(Error *error, int code, const char *purpose, const char *way_out);

/* Replaces `cpus` with those that the machine has, online or not. */
int cpus_present(IntArray *cpus);
