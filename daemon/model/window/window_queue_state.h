/* The state that window_queue.c and window_gaps.c share. Others only read it. */
#pragma once

#include "model/window/pauses.h"
#include "model/window/window.h"

typedef struct QueuedWindow {
    Window *window;
    uint64_t begin_ns, end_ns; /* monotonic */
    uint64_t noticed_ns;       /* the first tick after its end, or 0. After a stall, that is much later */
    SourceSet voided;          /* by an outage */
} QueuedWindow;

/* Set the first two members, and zero the rest. */
typedef struct WindowQueue {
    int64_t length_ns;
    uint64_t period_ns;
    int64_t wall_offset_ns;
    uint64_t latest_ns;         /* of all ticks and samples */
    uint64_t ticked_ns;         /* of the last tick */
    uint64_t stored_gap_end_ns; /* where the last window ended that was stored without all of the scheduler's data */
    uint64_t limit_ns;          /* after a handover, where the last window ends; otherwise 0 */
    Progress progress;
    SourcePauses source_pauses; /* monotonic; one that goes on ends at INT64_MAX */
    Pauses pauses;
    CounterPoints spare_points; /* only memory: faulting it in anew would be a tenth of the cost of polling at 1 kHz */
    ARRAY(QueuedWindow) windows;
} WindowQueue;
