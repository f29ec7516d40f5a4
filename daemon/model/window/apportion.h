/*
 * Scales sampled stacks to exact counts. Each sample counts itself. The remainder of its type, labels and process is
 * shared out among the stacks in whole numbers, by how many others their samples are likely to stand for. A remainder
 * without any sample beside it keeps its own stack, which says so.
 */
#pragma once

#include "model/window/window_entry.h"

/* For a snapshot's entries. 0 or -ENOMEM. */
int apportion_remainders(WindowEntries *entries);
