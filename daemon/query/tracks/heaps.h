/* The heaps that a request selects, and what they have likely leaked. docs/spans.md defines the figures. */
#pragma once

#include "query/tracks/tracks.h"

/*
 * Fills zeroed tracks with the heaps that were there in the range, the highest peak first, and gives a zeroed report
 * all but its table. -EINVAL if the request is at fault.
 */
int heaps_open(const SelectionRequest *request, PreopenedStore *store, Tracks *tracks, Report *report, Error *error);

typedef struct Leak {
    int64_t bytes;
    int64_t duration_ns; /* in which they were lost */
    bool is_known;       /* a process that was watched for only a moment shows nothing but its start */
} Leak;

/* For a heap without holes. It reads the changes again, in constant memory. */
Leak heap_likely_leak(const SelectedTrack *track, TimeRange range);
