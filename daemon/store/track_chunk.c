#include "store/track_chunk.h"

#include "store/chunk.h"

void track_chunk_insert(Database *database, int64_t id, uint32_t series, const Buffer *items)
{
    database_run(database, "INSERT INTO track_chunk VALUES (?, ?, ?)", NUMBER(id), NUMBER(series),
                 BLOB(buffer_text(items), items->size));
}

TrackReader track_reader(Database *database, int64_t window_id, int64_t window_start_ns)
{
    TrackReader reader = {.database = database, .window_start_ns = window_start_ns};
    if (database->version >= 2)
        reader.rows = database_query(database, "SELECT series, items FROM track_chunk WHERE id >= ? AND id < ?",
                                     CHUNKS_OF(window_id));
    return reader;
}

bool track_reader_next(TrackReader *reader)
{
    if (!reader->rows || !database_row(reader->database, reader->rows))
        return false;
    reader->series = column_id(reader->rows, 0);
    return true;
}

TrackCursor track_reader_items(const TrackReader *reader)
{
    return (TrackCursor){column_bytes(reader->rows, 1), {.time_ns = reader->window_start_ns}};
}
