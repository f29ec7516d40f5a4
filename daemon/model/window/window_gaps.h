/* For window_queue.c. */
#pragma once

#include "model/window/window_queue_state.h"

/* Before the queue takes the progress over. */
void window_gaps_follow(WindowQueue *queue, uint64_t time_ns, const Progress *progress);

/* What a snapshot of the window has to leave out, because it lies in a pause. */
WindowOmissions window_gaps_omissions(const WindowQueue *queue, const QueuedWindow *queued);

/* Gives a snapshot, which has its end and its sources, its pauses and pauses. 0 or -ENOMEM. */
int window_gaps_add_to(const WindowQueue *queue, const QueuedWindow *queued, Window *snapshot);
