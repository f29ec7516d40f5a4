/* What happened to a process's heap, step by step. One track has all the changes of one heap, in their order. */
#pragma once

#include "model/tracks/track.h"

/* Stored in segments. */
typedef enum HeapChangeKind {
    HEAP_MALLOC = 0,
    HEAP_CALLOC = 1,
    HEAP_REALLOC = 2, /* the old block's release comes just before */
    HEAP_MEMALIGN = 3,
    HEAP_POSIX_MEMALIGN = 4,
    HEAP_ALIGNED_ALLOC = 5,
    HEAP_VALLOC = 6,
    HEAP_NEW = 7,
    HEAP_RELEASE = 8,
    HEAP_REUSE = 9, /* a block must have been released, since its address was given out again */
    HEAP_UNKNOWN_RELEASE = 10,
    HEAP_NULL_RELEASE = 11,
    HEAP_FAILURE = 12, /* of an allocation */
    HEAP_CHANGE_KIND_COUNT,
} HeapChangeKind;

static inline bool heap_change_allocates(HeapChangeKind kind)
{
    return kind < HEAP_RELEASE;
}

static inline bool heap_change_releases(HeapChangeKind kind)
{
    return kind == HEAP_RELEASE || kind == HEAP_REUSE;
}

/* What does not apply to its kind is 0. */
typedef struct HeapChange {
    HeapChangeKind kind;
    uint32_t tid;
    int64_t time_ns;
    uint64_t size;          /* of the block that is allocated or released */
    uint64_t previous_size; /* of realloc's old block, if that is known */
    uint64_t distance;      /* how many allocations the heap has had since that of the released block */
    int64_t age_ns;         /* of the released block */
} HeapChange;

/* 0 or -ENOMEM. */
static inline int heap_change_write(TrackWriter *writer, const HeapChange *change)
{
    uint8_t *at =
        track_item_begin(writer, change->size << 4 | change->kind, (TrackPlace){change->time_ns, change->tid});
    if (!at)
        return -ENOMEM;
    if (heap_change_releases(change->kind))
        at = varint_put(varint_put(at, change->distance), (uint64_t)change->age_ns);
    else if (change->kind == HEAP_REALLOC)
        at = varint_put(at, change->previous_size);
    track_item_end(writer, at);
    return 0;
}

/* False at the end, and for a malformed change, which also fails the cursor. */
static inline bool heap_change_read(TrackCursor *cursor, HeapChange *ret)
{
    if (!cursor_has_more(&cursor->bytes))
        return false;
    uint64_t head = track_item_read(cursor), age_ns = 0;
    *ret = (HeapChange){(HeapChangeKind)(head & 15), cursor->last.tid, cursor->last.time_ns, .size = head >> 4};
    if (heap_change_releases(ret->kind)) {
        ret->distance = cursor_varint(&cursor->bytes);
        ret->age_ns = (int64_t)(age_ns = cursor_varint(&cursor->bytes));
    } else if (ret->kind == HEAP_REALLOC)
        ret->previous_size = cursor_varint(&cursor->bytes);
    cursor->bytes.failed |= ret->kind >= HEAP_CHANGE_KIND_COUNT || (age_ns | ret->previous_size) >= TRACK_MAX_NUMBER;
    return !cursor->bytes.failed;
}
