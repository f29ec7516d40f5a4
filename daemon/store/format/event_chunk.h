/* A window's single events. docs/store.md gives their bytes. Failures are the database's. */
#pragma once

#include "model/window/thread_event.h"
#include "store/format/database.h"

/* Their series and stacks are the segment's, and their times the wall clock's. It sorts them. */
void event_chunks_insert(Database *database, int64_t window_id, int64_t window_start_ns, ThreadEvents *events);

typedef struct EventReader {
    Database *database;
    sqlite3_stmt *rows;
    Cursor bytes;
    int64_t window_start_ns;
    ThreadEvent event; /* the last one read. Its series and stack are not checked */
} EventReader;

EventReader event_reader(Database *database, int64_t window_id, int64_t window_start_ns);

/* Passes over the kinds that this version does not know. */
bool event_reader_next(EventReader *reader);
