/*
 * Scales sampled stacks to exact totals. Each sample counts its own value, which may be 0. The remainder of its type,
 * labels and process is shared out among the stacks in whole numbers, by how much more their samples are likely to
 * stand for. A remainder without any sample beside it keeps its own stack, which says so.
 */
#pragma once

#include "model/window/window_entry.h"

/* For a snapshot's entries. 0 or -ENOMEM. */
int apportion_remainders(WindowEntries *entries);
