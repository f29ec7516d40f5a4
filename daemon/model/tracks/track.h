/*
 * A track is a log of small items that share their labels: the calls of one function, or the changes of one heap. Items
 * come by the million, so a window holds them packed, as docs/store.md has them.
 */
#pragma once

#include "model/labels.h"
#include "model/profile_types.h"

/* A process, told apart from others that had its pid. */
typedef struct ProcessId {
    uint64_t start_ns;
    uint32_t pid;
} ProcessId;

/* Whoever makes the items keeps this. Make it anew when its labels change. */
typedef struct Track {
    const ProfileType *type;
    Labels labels; /* without the pid */
    ProcessId process;

    /* Where the last item went, for the window's own use. Zero at first. */
    uint64_t window_mark;
    uint32_t window_index;
} Track;

/* What the next item is told apart from. At first that is the window's start, and thread 0. */
typedef struct TrackPlace {
    int64_t time_ns;
    uint32_t tid;
} TrackPlace;

typedef struct TrackWriter {
    Buffer bytes;
    TrackPlace last;
} TrackWriter;

typedef struct TrackCursor {
    Cursor bytes; /* failed, at the end, if they are malformed */
    TrackPlace last;
} TrackCursor;

/* No time, duration or size is as large as this. */
#define TRACK_MAX_NUMBER ((uint64_t)1 << 59)

#define TRACK_ITEM_MAX_BYTES ((size_t)6 * VARINT_MAX_BYTES)

/* Starts an item, with the two or three numbers that all begin with. NULL without memory. */
static inline uint8_t *track_item_begin(TrackWriter *writer, uint64_t head, TrackPlace place)
{
    Buffer *bytes = &writer->bytes;
    if (bytes->capacity - bytes->size <= TRACK_ITEM_MAX_BYTES) {
        if (!buffer_extend(bytes, TRACK_ITEM_MAX_BYTES))
            return NULL;
        bytes->size -= TRACK_ITEM_MAX_BYTES;
    }
    bool has_tid = place.tid != writer->last.tid;
    uint8_t *at = varint_put(bytes->bytes + bytes->size, head << 1 | has_tid);
    at = varint_put(at, zigzag_encode((int64_t)((uint64_t)place.time_ns - (uint64_t)writer->last.time_ns)));
    writer->last = place;
    return has_tid ? varint_put(at, place.tid) : at;
}

static inline void track_item_end(TrackWriter *writer, uint8_t *end)
{
    *end = 0;
    writer->bytes.size = (size_t)(end - writer->bytes.bytes);
}

/* Reads what track_item_begin wrote, and returns the head. */
static inline uint64_t track_item_read(TrackCursor *cursor)
{
    uint64_t head = cursor_varint(&cursor->bytes);
    TrackPlace *last = &cursor->last;
    cursor->bytes.failed |=
        __builtin_add_overflow(last->time_ns, zigzag_decode(cursor_varint(&cursor->bytes)), &last->time_ns) ||
        last->time_ns < 0;
    if (head & 1)
        last->tid = (uint32_t)cursor_varint(&cursor->bytes);
    return head >> 1;
}
