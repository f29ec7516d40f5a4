/* Opening perf events. */
#pragma once

#include <linux/perf_event.h>

#include "base/array.h"
#include "base/error.h"
#include "source/kernel/cpus.h"

/* Returns a descriptor. -ENODEV for a CPU that is offline. */
int perf_event_open(struct perf_event_attr *attributes, int pid, int cpu, unsigned long flags);

/* The same, in the group of `leader_fd`. */
int perf_event_open_beside(struct perf_event_attr *attributes, int cpu, int leader_fd);

/* Has a program run at each overflow, with a cookie. Returns the descriptor of a link, which keeps the event open. */
int perf_event_attach(int fd, int program_fd, uint64_t cookie);

/* Fails if the kernel would drop samples at this rate. */
int perf_event_check_frequency(uint32_t frequency_hz, Error *error);

/* Describes a failure of perf_event_open, with its fix. */
int perf_event_explain(Error *error, int code, const char *purpose);

/* The same for an event on a cgroup; `way_out` is what else a user can do. */
int perf_event_explain_cgroup(Error *error, int code, const char *purpose, const char *way_out);
