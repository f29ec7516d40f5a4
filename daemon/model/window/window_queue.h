/*
 * The windows that are not stored yet, oldest first. They tile monotonic time, so that no step of the wall clock can
 * count a sample twice, and they end on multiples of their length in wall time, so that round ranges add up.
 */
#pragma once

#include "model/window/pauses.h"
#include "model/window/window.h"

/* A window is ended early at this size. */
#define WINDOW_MAX_BYTES (16 * MIB)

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
    CounterPoints spare_points; /* only memory: faulting it in anew would be a tenth of the cost of a GPU's poll */
    ARRAY(QueuedWindow) windows;
} WindowQueue;

void window_queue_release(WindowQueue *queue);

/* Follows the clocks and the sources. A step of the wall clock, or a suspend, ends the last window. */
void window_queue_advance(WindowQueue *queue, uint64_t time_ns, const Progress *progress);

/* The window for a time; for one that is already gone, the oldest. NULL before the first advance, or without memory. */
Window *window_queue_at(WindowQueue *queue, uint64_t time_ns);

/* Adds a sample to its window, or in parts to those that it came about in, less what is paused. 0 or -ENOMEM. */
int window_queue_add(WindowQueue *queue, const Sample *sample);

/* Shares a loss out among the windows of its time, evenly. */
void window_queue_add_loss(WindowQueue *queue, SourceId source, Loss loss, uint64_t count, uint64_t since_ns,
                           uint64_t until_ns);

/* Makes a gap of a time in which nothing of a source got through. 0 or -ENOMEM. */
int window_queue_add_outage(WindowQueue *queue, SourceId source, uint64_t since_ns, uint64_t until_ns);

/* Adds each point to the window that its middle lies in, unless that is paused. 0 or -ENOMEM. */
int window_queue_add_points(WindowQueue *queue, const Counter *counter, const Point *points, size_t count);

/* The first end of a window, present or to come, that lies after `time_ns`; 0 before the first advance. */
uint64_t window_queue_end_after(const WindowQueue *queue, uint64_t time_ns);

/* Ends the last window just after everything seen so far. */
void window_queue_cut(WindowQueue *queue);

/* Ends the windows of one queue at `time_ns`, and begins there those of another, which has been paused so far. From
 * then on each leaves out what came about on the other's side. 0 or -ENOMEM, after which the first leaves nothing out.
 */
int window_queue_hand_over(WindowQueue *queue, WindowQueue *next, uint64_t time_ns);

/* Frees the oldest window. */
void window_queue_pop(WindowQueue *queue);

/* A snapshot that ends where the window does, or where it has got to. What is not complete yet counts as a pause. */
int window_queue_snapshot(const WindowQueue *queue, const QueuedWindow *queued, bool is_last, Window **ret);
