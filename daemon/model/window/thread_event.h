/* The single events that a recording keeps beside its sums. */
#pragma once

#include "base/array.h"

/* Stored in segments. */
typedef enum ThreadEventKind {
    THREAD_RUNNING = 0,
    THREAD_RUNNABLE = 1, /* after it was preempted or made */
    THREAD_BLOCKED = 2,
    THREAD_WOKEN = 3,   /* runnable after a wakeup. The CPU and the stack are the waker's, and the value its tid or 0 */
    THREAD_SAMPLED = 4, /* the duration is the time that the sample stands for, and ends with it */
    THREAD_EVENT_KIND_COUNT,
} ThreadEventKind;

/* What the series and the stack are numbers of, and which clock it is, depends on what holds the event. */
typedef struct ThreadEvent {
    int64_t start_ns, duration_ns;
    uint32_t kind, tid, cpu, value;
    uint32_t series, stack;
} ThreadEvent;

typedef ARRAY(ThreadEvent) ThreadEvents;
