/* Tells a child process that is slow, perhaps because the machine is overloaded, from one that gets nowhere. */
#pragma once

#include "base/clock.h"

#define ACTIVITY_POLL_NS (100 * NS_PER_MS)

typedef enum ActivityState {
    ACTIVITY_WORKING, /* it has run since the last poll, or waits only for a CPU */
    ACTIVITY_BLOCKED, /* it has slept all that time */
    ACTIVITY_STOPPED, /* by a signal or a debugger */
} ActivityState;

/* Set the pid, and zero the rest. */
typedef struct ChildActivity {
    pid_t pid;
    ActivityState state;
    uint64_t cpu_ns;
    /* These count polls, so a stall of the daemon itself adds nothing. */
    int64_t blocked_ns; /* without a break */
    int64_t blocked_in_all_ns;
} ChildActivity;

/* To be called every ACTIVITY_POLL_NS. It never waits for the child. */
void activity_poll(ChildActivity *activity);

/* Whether it has been blocked for `timeout_ns` without a break, or for several times that in all. */
bool activity_hangs(const ChildActivity *activity, int64_t timeout_ns);

/* The CPU time of a child that has not been reaped. */
uint64_t child_cpu_ns(pid_t pid);

/* Its anonymous memory, in RAM or swapped out. */
uint64_t child_anonymous_bytes(pid_t pid);
