/* What one reading of a track adds up to, within a range of time. Zeroed ones are empty. */
#pragma once

#include "model/answer/quality.h"
#include "model/tracks/heap_change.h"
#include "model/tracks/span.h"

/* For a function that reads whole tracks. With all its calls inlined, the cursor stays in registers. */
#define READS_TRACKS __attribute__((flatten))

typedef struct SpanSums {
    uint64_t count, intra_process_count; /* of whole calls */
    int64_t sum_ns, outermost_ns, min_ns, max_ns;
    uint64_t starts_without_end, ends_without_start;
} SpanSums;

typedef struct HeapSums {
    uint64_t changes[HEAP_CHANGE_KIND_COUNT];
    uint64_t allocated_bytes;
    unsigned __int128 lifetimes_ns; /* of the changes of the kind HEAP_RELEASE */

    /* These include what happened before the range, and are those at its end. */
    int64_t live_bytes, live_blocks;
    int64_t earlier_peak_bytes;

    /* These are of the whole track. */
    int64_t first_ns, last_ns;
    uint64_t all_allocations, all_live_bytes;
    bool has_begun;
    bool has_holes; /* it releases blocks whose allocations it lacks, so what is live is not known */
} HeapSums;

/* A chunk can only be read forwards, so it is cut into pieces with at most this many allocations. */
#define HEAP_PIECE_ALLOCATIONS 2048

typedef struct HeapPiece {
    size_t chunk, bytes_left; /* in that chunk, from the piece's start on */
    TrackPlace last;
    uint64_t first_ordinal; /* the number of allocations before it */
} HeapPiece;

typedef ARRAY(HeapPiece) HeapPieces;

/* What it takes to list the allocations of the range from the last to the first, each with its lifetime or 0. */
typedef struct HeapPlan {
    HeapPieces pieces;
    size_t chunks;
    uint64_t digits; /* of their times, lifetimes, sizes and threads, and of the sizes that realloc found */
    unsigned __int128 lifetimes_ns;
} HeapPlan;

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

static inline int64_t heap_peak_bytes(const HeapSums *sums)
{
    return MAXIMUM(sums->earlier_peak_bytes, sums->live_bytes);
}

/* In the range. */
uint64_t heap_allocation_count(const HeapSums *sums);
bool heap_has_changes(const HeapSums *sums);

/* Each adds a track's next chunk. -EBADMSG if its items are malformed, or too large to be true. `plan` may be NULL. */
int span_sums_add(SpanSums *sums, TrackCursor items, TimeRange range);
int heap_sums_add(HeapSums *sums, HeapPlan *plan, TrackCursor chunk, TimeRange range);
