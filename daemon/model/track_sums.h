/* What one reading of a track adds up to, within a range of time. Zeroed ones are empty. */
#pragma once

#include "model/heap_change.h"
#include "model/quality.h"
#include "model/span.h"

typedef struct SpanSums {
    uint64_t count, intra_process_count; /* of whole calls */
    int64_t sum_ns, outermost_ns, min_ns, max_ns;
    uint64_t starts_without_end, ends_without_start;
} SpanSums;

typedef struct HeapSums {
    uint64_t changes[HEAP_CHANGE_KIND_COUNT];
    uint64_t allocations, allocated_bytes;
    double lifetimes_ns; /* of the changes of the kind HEAP_RELEASE */
    TimeRange busy;      /* from the first change to the last, if there is any */
    bool has_changes;

    /* These include what happened before the range, and are those at its end. */
    int64_t live_bytes, live_blocks, peak_bytes;

    /* These are of the whole track. */
    int64_t first_ns, last_ns;
    uint64_t all_allocations, all_live_bytes;
    bool has_begun;
    bool has_holes; /* it releases blocks whose allocations it lacks, so what is live is not known */
} HeapSums;

static inline bool range_contains(TimeRange range, int64_t time_ns)
{
    return time_ns >= range.start_ns && time_ns < range.end_ns;
}

static inline int64_t span_start_ns(const Span *span)
{
    return span->end_ns - span->duration_ns;
}

static inline bool span_is_whole(const Span *span)
{
    return span->state == SPAN_WHOLE || span->state == SPAN_NESTED;
}

/* A call belongs to the range in which it starts. */
static inline bool span_is_call_in(const Span *span, TimeRange range)
{
    return span_is_whole(span) && range_contains(range, span_start_ns(span));
}

/* Each adds the next items of a track. False if they are malformed, or too large to be true. */
bool span_sums_add(SpanSums *sums, TrackCursor items, TimeRange range);
bool heap_sums_add(HeapSums *sums, TrackCursor items, TimeRange range);
