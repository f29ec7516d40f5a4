/* The points of one counter in one window. docs/store.md gives their bytes. Failures are the database's. */
#pragma once

#include "model/counter.h"
#include "store/format/database.h"

/* The points' times are those of the wall clock. */
void counter_chunk_insert(Database *database, int64_t id, uint32_t series, int64_t window_start_ns,
                          const Points *points);

/* For a roll-up: one point, with the extremes of those that it stands for. */
void counter_chunk_insert_sum(Database *database, int64_t id, uint32_t series, int64_t window_start_ns,
                              const PointSum *sum);

/* Reads the points of a window, chunk by chunk. */
typedef struct PointReader {
    Database *database;
    sqlite3_stmt *rows;
    Cursor bytes;
    int64_t window_start_ns;

    /* The last one read. */
    uint32_t series;
    Point point;
    double least, most;
} PointReader;

PointReader point_reader(Database *database, int64_t window_id, int64_t window_start_ns);
bool point_reader_next(PointReader *reader);
