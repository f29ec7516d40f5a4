/*
 * A heap's allocations, each with how long its block lived. Only its release tells that, so they are read from the last
 * to the first: all that has to be remembered is then the blocks that are live at the place that has been reached.
 */
#pragma once

#include "query/tracks.h"

/* A chunk can only be read forwards, so it is cut into pieces with at most this many allocations. */
#define HEAP_PIECE_ALLOCATIONS 2048

typedef struct HeapPiece {
    size_t chunk, bytes_left; /* in that chunk, from the piece's start on */
    TrackPlace last;
    uint64_t first_ordinal; /* the number of allocations before it */
} HeapPiece;

typedef ARRAY(HeapPiece) HeapPieces;

/* Reads a heap forwards, shows each change to `see`, and appends the pieces. Inlined, with `see`. 0 or -ENOMEM. */
static inline __attribute__((always_inline)) int
allocations_cut(const SelectedTrack *track, void (*see)(void *, const HeapChange *), void *context, HeapPieces *pieces)
{
    uint64_t ordinal = 0;
    for (size_t i = 0; i < track->chunks.count; i++)
        for (TrackCursor items = track_chunk_items(track->database, &track->chunks.items[i]);
             cursor_has_more(&items.bytes);) {
            if (ARRAY_PUSH(pieces, (HeapPiece){i, (size_t)(items.bytes.end - items.bytes.at), items.last, ordinal}) < 0)
                return -ENOMEM;
            uint64_t end = ordinal + HEAP_PIECE_ALLOCATIONS;
            for (HeapChange change; ordinal < end && heap_change_read(&items, &change); see(context, &change))
                ordinal += heap_change_allocates(change.kind);
        }
    return 0;
}

/* It gets some allocations, in their order, that come before all that it has had. Without a release, the age is 0. */
typedef int (*AllocationsVisit)(void *context, const HeapChange *allocations, size_t count, Error *error);

/* For a heap without holes. It visits those that were made in the range. */
int allocations_each_backwards(const SelectedTrack *track, const HeapPieces *pieces, TimeRange range,
                               AllocationsVisit visit, void *context, Error *error);
