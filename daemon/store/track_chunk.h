/* The items of one track in one window. docs/store.md gives their bytes. Failures are the database's. */
#pragma once

#include "model/track.h"
#include "store/database.h"

void track_chunk_insert(Database *database, int64_t id, uint32_t series, const Buffer *items);

/* Reads the tracks of a window. */
typedef struct TrackReader {
    Database *database;
    sqlite3_stmt *rows;
    int64_t window_start_ns;
    uint32_t series; /* of the last one found. It is not checked */
} TrackReader;

TrackReader track_reader(Database *database, int64_t window_id, int64_t window_start_ns);
bool track_reader_next(TrackReader *reader);

/* For span_read or heap_change_read, which then give times of the wall clock. It lasts until the next track. */
TrackCursor track_reader_items(const TrackReader *reader);
