/* The items of one track in one window. docs/store.md gives their bytes. Failures are the database's. */
#pragma once

#include "model/process_log.h"
#include "model/tracks/track.h"
#include "store/format/database.h"

void track_chunk_insert(Database *database, int64_t id, uint32_t series, const Buffer *items);

typedef struct TrackChunk {
    int64_t id, window_start_ns;
    uint32_t series; /* it is not checked */
} TrackChunk;

typedef ARRAY(TrackChunk) TrackChunks;

/* Appends a window's chunks, without reading their items. */
void track_chunks_list(Database *database, int64_t window_id, int64_t window_start_ns, TrackChunks *chunks);

/* For span_read or heap_change_read, which then give times of the wall clock. It lasts until the next call. */
TrackCursor track_chunk_items(Database *database, const TrackChunk *chunk);

/* Inserts a chunk for each series, with ids from `id` on. Each row's key is its series. It reorders the rows. */
void process_chunks_insert(Database *database, int64_t id, int64_t window_start_ns, ProcessRows *rows);

/* Appends the rows of a chunk of the type `process`, with that key. */
void process_chunk_read(Database *database, const TrackChunk *chunk, uint32_t key, ProcessRows *rows);
