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

static int by_key_and_time(const void *left, const void *right)
{
    const ProcessRow *a = left, *b = right;
    return COMPARE(a->key, b->key) ?: COMPARE(a->end_ns, b->end_ns) ?: COMPARE(a->pid, b->pid);
}

void process_chunks_insert(Database *database, int64_t id, int64_t window_start_ns, ProcessRows *rows)
{
    SCOPED(buffer_release) Buffer items = {0};
    ARRAY_SORT(rows, by_key_and_time);
    ARRAY_EACH(row, rows) {
        process_row_write(row, window_start_ns, &items);
        if (row + 1 < rows->items + rows->count && row[1].key == row->key)
            continue;
        if (reader_has_memory(database, -items.failed))
            track_chunk_insert(database, id++, row->key, &items);
        buffer_clear(&items);
    }
}

void process_chunk_read(Database *database, const TrackChunk *chunk, uint32_t key, ProcessRows *rows)
{
    Cursor items = track_chunk_items(database, chunk).bytes;
    for (ProcessRow row; process_row_read(&items, chunk->window_start_ns, &row);) {
        row.key = key;
        reader_has_memory(database, ARRAY_PUSH(rows, row));
    }
    if (items.failed)
        database_damaged(database);
}
