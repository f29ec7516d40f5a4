/* How the calls of one track are spread, in their durations and over time. docs/spans.md defines the figures. */
#pragma once

#include "query/tracks/tracks.h"

#define SPREAD_BUCKETS 10

typedef struct Spread {
    int64_t p50_ns, p99_ns;
    int64_t buckets[SPREAD_BUCKETS];
    int64_t bounds_ns[SPREAD_BUCKETS]; /* the longest duration that each takes */
    uint32_t threads;

    /* Of a timer, which has a period above 0. */
    int64_t period_ns;
    uint64_t overruns;
    bool has_jitter;
    int64_t jitter_ns, max_jitter_ns;
    uint64_t doubtful_intervals; /* left out of the jitter, since calls may be missing from them */
} Spread;

/* Appends the times in which a segment may lack calls: its pauses, and its windows that have losses. */
void spread_find_blind_times(const SelectedSegment *segment, TimeRanges *times);

/* For a track that has calls in the range. It reads them a few times over, in constant memory. 0 or -ENOMEM. */
int spread_measure(const SelectedTrack *track, TimeRange range, const TimeRanges *blind_times, Spread *ret);
