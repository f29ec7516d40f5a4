/*
 * The windows that are not stored yet, oldest first. They tile monotonic time, so that no step of the wall clock can
 * count a sample twice, and they end on multiples of their length in wall time, so that round ranges add up.
 */
#pragma once

#include "model/window/window_queue_state.h"

/* A window is ended early at this size. */
#define WINDOW_MAX_BYTES (16 * MIB)

void window_queue_release(WindowQueue *queue);

/* Follows the clocks and the sources. A step of the wall clock, or a suspend, ends the last window. */
void window_queue_advance(WindowQueue *queue, uint64_t time_ns, const Progress *progress);

/* The window for a time; for one that is already gone, the oldest. NULL before the first advance, or without memory. */
Window *window_queue_at(WindowQueue *queue, uint64_t time_ns);

/* Adds a sample to its window, or in parts to those that it came about in, less what is paused. 0 or -ENOMEM. */
int window_queue_add(WindowQueue *queue, const Sample *sample);
void window_queue_clear_level(WindowQueue *queue, const Sample *sample);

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
