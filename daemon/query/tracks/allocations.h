/*
 * A heap's allocations, each with how long its block lived. Only its release tells that, so they are read from the last
 * to the first: all that has to be remembered is then the blocks that are live at the place that has been reached.
 */
#pragma once

#include "query/tracks/tracks.h"

/* It gets some allocations, in their order, that come before all that it has had. Without a release, the age is 0. */
typedef int (*AllocationsVisit)(void *context, const HeapChange *allocations, size_t count, Error *error);

/* For a heap that has its plan, and no holes. It visits those that were made in the range. */
int allocations_each_backwards(const SelectedTrack *track, TimeRange range, AllocationsVisit visit, void *context,
                               Error *error);
