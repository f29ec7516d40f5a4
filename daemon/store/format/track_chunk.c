#include "store/format/track_chunk.h"

#include "store/read/reader.h"

void track_chunk_insert(Database *database, int64_t id, uint32_t series, const Buffer *items)
{
    database_run(database, "INSERT INTO track_chunk VALUES (?, ?, ?)", NUMBER(id), NUMBER(series),
                 BLOB(buffer_text(items), items->size));
}

void track_chunks_list(Database *database, int64_t window_id, int64_t window_start_ns, TrackChunks *chunks)
{
    sqlite3_stmt *rows =
        database_query(database, "SELECT id, series FROM track_chunk WHERE id >= ? AND id < ?", CHUNKS_OF(window_id));
    while (database_row(database, rows)) {
        TrackChunk chunk = {sqlite3_column_int64(rows, 0), window_start_ns, column_id(rows, 1)};
        reader_has_memory(database, ARRAY_PUSH(chunks, chunk));
    }
}

TrackCursor track_chunk_items(Database *database, const TrackChunk *chunk)
{
    sqlite3_stmt *row = database_query(database, "SELECT items FROM track_chunk WHERE id = ?", NUMBER(chunk->id));
    if (database_row(database, row))
        return (TrackCursor){column_bytes(row, 0), {.time_ns = chunk->window_start_ns}};
    database_damaged(database);
    return (TrackCursor){0};
}
