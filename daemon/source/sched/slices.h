/* Runs the hook of bpf/sampled_switches.h that sees threads block, for a slice of time now and then. */
#pragma once

#include "jobs/pool.h"

struct sched_bpf;

typedef struct SliceTask SliceTask;

/* Set the first three members, and `link_fd` to -1. */
typedef struct Slices {
    struct sched_bpf *bpf;
    Pool *readers;
    const char *sysfs;
    int link_fd;     /* of a hook that stays attached between the slices */
    SliceTask *task; /* or NULL */
    uint64_t cpu_ns; /* that attaching and detaching took */
} Slices;

/*
 * Attaching a hook interrupts every CPU. On a machine with isolated CPUs or a real-time kernel it is therefore attached
 * once, here, at the price of a call at each switch.
 */
void slices_begin(Slices *slices);

/* Starts one, unless the last is not over. It stands for `interval_ns`. */
void slices_take(Slices *slices, uint64_t interval_ns);

void slices_end(Slices *slices);
