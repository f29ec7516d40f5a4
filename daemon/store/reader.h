/* Reads one segment. Nothing in it is trusted: whatever does not add up fails the database as damaged. */
#pragma once

#include "store/chunk.h"
#include "store/database.h"

typedef struct StoredWindow {
    int64_t id, recording;
    TimeRange range;
    uint64_t period_ns;
} StoredWindow;

typedef ARRAY(StoredWindow) StoredWindows;

typedef struct StoredChunk {
    uint32_t series;
    uint64_t total, samples;
    Cursor entries;
} StoredChunk;

/* All its text is printable UTF-8. */
typedef struct StoredSeries {
    char type[128], unit[32];
    Buffer labels;
} StoredSeries;

typedef struct StoredRecording {
    int64_t id;
    char name[256];
    bool is_finished;
} StoredRecording;

typedef ARRAY(StoredRecording) StoredRecordings;

/* Each appends: the recordings; the windows that overlap `range`, by start; a window's losses. */
void reader_recordings(Database *database, StoredRecordings *recordings);
void reader_windows(Database *database, TimeRange range, StoredWindows *windows);
void reader_losses(Database *database, const StoredWindow *window, Quality *quality);

/* The next of the chunks that reader_chunks started on. Its entries last until the next call. */
sqlite3_stmt *reader_chunks(Database *database, const StoredWindow *window);
bool reader_next_chunk(Database *database, sqlite3_stmt *chunks, StoredChunk *ret);

uint32_t reader_series_count(Database *database);
void reader_series(Database *database, uint32_t id, StoredSeries *series);

/* Copies a segment's stacks into a profile, each when it is first asked for. */
typedef struct StackCopier {
    Database *database;
    Profile *profile;
    ARRAY(StackNode) nodes;
    IdArray stack_ids, location_ids, function_ids, file_ids; /* the profile's id + 1, for each of the segment's */
    IdArray path;
} StackCopier;

void stack_copier_load(StackCopier *copier, Database *database, Profile *profile);
void stack_copier_release(StackCopier *copier);

/* The profile's node for a stack, which must be below nodes.count. */
uint32_t stack_copier_copy(StackCopier *copier, uint32_t stack);
