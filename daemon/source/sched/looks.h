/*
 * Runs the looks of bpf/look.h, one at a time: one before each task scan, and others at random instants while switches
 * are sampled. A slice follows each of those. A look reads other processes' memory and so may block for ever, which
 * costs only the stacks of the threads that are asleep.
 */
#pragma once

#include "source/kernel/task_scan.h"
#include "source/sched/pacer.h"
#include "source/sched/slices.h"

typedef enum LookState {
    LOOK_NONE,
    LOOK_AT_RANDOM,
    LOOK_FOR_SCAN,
} LookState;

/* Set the first five members, and zero the others. */
typedef struct Looks {
    struct sched_bpf *bpf;
    Pool *readers;
    Pacer *pacer;
    void (*ready)(void *context); /* see looks_prepare_scan */
    void *context;

    Slices slices;
    sd_event_source *next, *deadline;
    LookState state;
    TaskScan *running;
    bool is_awaited;
    uint64_t began_ns;
    uint64_t interval_ns; /* the mean between random ones, or 0 while there are none */
    double budget_cpus;
    uint64_t cpu_ns;
} Looks;

int looks_open(Looks *looks, sd_event *loop, const char *sysfs);

/* It takes one that was never opened, and calls back no more. */
void looks_close(Looks *looks);

/* Starts the random ones within the session's CPU budget, or with 0 stops them. */
void looks_set_random(Looks *looks, double budget_cpus);

/* Returns whether a look is on its way. If so, `ready` is called when that has ended or is overdue. */
bool looks_prepare_scan(Looks *looks);

/* Whether one has been blocked for so long that it is a problem. */
bool looks_are_stuck(const Looks *looks, uint64_t now_ns);
