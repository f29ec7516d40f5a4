#include "store/reader.h"

#include "base/text.h"

/* Far above what profd writes, so that one absurd id cannot make a reader allocate without end. */
#define MAX_DICTIONARY_ROWS (64u << 20)

static bool succeeded(Database *database, int r)
{
    if (r < 0)
        database_fail(database, -ENOMEM, "out of memory; ask for less time or fewer labels");
    return !database->failure;
}

static bool one_row(Database *database, sqlite3_stmt *statement)
{
    if (!database_row(database, statement))
        database_damaged(database);
    return !database->failure;
}

static uint32_t row_count(Database *database, sqlite3_stmt *highest_id)
{
    int64_t highest = database_number(database, highest_id, -1);
    if (highest < -1 || highest >= MAX_DICTIONARY_ROWS)
        database_damaged(database);
    return database->failure ? 0 : (uint32_t)(highest + 1);
}

void reader_recordings(Database *database, StoredRecordings *recordings)
{
    sqlite3_stmt *rows = database_query(database, "SELECT id, name, finished FROM recording ORDER BY id");
    while (database_row(database, rows)) {
        StoredRecording recording = {.id = sqlite3_column_int64(rows, 0), .is_finished = column_id(rows, 2)};
        text_clean(column_text(rows, 1), recording.name, sizeof recording.name);
        succeeded(database, ARRAY_PUSH(recordings, recording));
    }
}

void reader_windows(Database *database, TimeRange range, StoredWindows *windows)
{
    sqlite3_stmt *rows = database_query(database,
                                        "SELECT id, recording, start_ns, end_ns, period_ns FROM time_window"
                                        " WHERE start_ns < ? AND end_ns > ? ORDER BY start_ns",
                                        NUMBER(range.end_ns), NUMBER(range.start_ns));
    while (database_row(database, rows)) {
        StoredWindow window = {
            .id = sqlite3_column_int64(rows, 0),
            .recording = sqlite3_column_int64(rows, 1),
            .range = {sqlite3_column_int64(rows, 2), sqlite3_column_int64(rows, 3)},
            .period_ns = (uint64_t)sqlite3_column_int64(rows, 4),
        };
        if (window.id < 0 || window.id >= INT64_MAX / CHUNKS_PER_WINDOW || window.range.start_ns < 0 ||
            window.range.end_ns < window.range.start_ns)
            database_damaged(database);
        else
            succeeded(database, ARRAY_PUSH(windows, window));
    }
}

void reader_losses(Database *database, const StoredWindow *window, Quality *quality)
{
    sqlite3_stmt *rows =
        database_query(database, "SELECT reason, samples FROM loss WHERE time_window = ?", NUMBER(window->id));
    while (database_row(database, rows))
        succeeded(database, quality_add_lost(quality, column_text(rows, 0), (uint64_t)sqlite3_column_int64(rows, 1)));
}

sqlite3_stmt *reader_chunks(Database *database, const StoredWindow *window)
{
    return database_query(database, "SELECT series, total, samples, entries FROM chunk WHERE id >= ? AND id < ?",
                          NUMBER(window->id * CHUNKS_PER_WINDOW), NUMBER((window->id + 1) * CHUNKS_PER_WINDOW));
}

bool reader_next_chunk(Database *database, sqlite3_stmt *chunks, StoredChunk *ret)
{
    if (!database_row(database, chunks))
        return false;
    *ret = (StoredChunk){column_id(chunks, 0), (uint64_t)sqlite3_column_int64(chunks, 1),
                         (uint64_t)sqlite3_column_int64(chunks, 2), column_bytes(chunks, 3)};
    return true;
}

uint32_t reader_series_count(Database *database)
{
    return row_count(database, database_query(database, "SELECT max(id) FROM series"));
}

/* It lasts until the next call. */
static const char *read_string(Database *database, uint64_t id)
{
    sqlite3_stmt *row = database_query(database, "SELECT text FROM string WHERE id = ?", NUMBER(id));
    return one_row(database, row) ? column_text(row, 0) : "";
}

void reader_series(Database *database, uint32_t id, StoredSeries *series)
{
    sqlite3_stmt *row = database_query(
        database,
        "SELECT type, unit, labels FROM series JOIN label_set ON label_set.id = label_set WHERE series.id = ?",
        NUMBER(id));
    buffer_clear(&series->labels);
    if (!one_row(database, row))
        return;
    text_clean(read_string(database, column_id(row, 0)), series->type, sizeof series->type);
    text_clean(read_string(database, column_id(row, 1)), series->unit, sizeof series->unit);

    Cursor ids = column_bytes(row, 2);
    while (cursor_has_more(&ids) && !database->failure) {
        char name[256];
        text_clean(read_string(database, cursor_varint(&ids)), name, sizeof name);
        labels_add(&series->labels, name, read_string(database, cursor_varint(&ids)));
    }
    if (ids.failed)
        database_damaged(database);
    succeeded(database, -series->labels.failed);
}

void stack_copier_load(StackCopier *copier, Database *database, Profile *profile)
{
    *copier = (StackCopier){.database = database, .profile = profile};
    succeeded(database, ARRAY_EXTEND(&copier->nodes, 1));
    uint32_t locations = row_count(database, database_query(database, "SELECT max(id) FROM location"));
    uint32_t functions = row_count(database, database_query(database, "SELECT max(id) FROM function"));
    uint32_t files = row_count(database, database_query(database, "SELECT max(id) FROM file"));

    sqlite3_stmt *rows = database_query(database, "SELECT first_stack, nodes FROM stack_block ORDER BY 1");
    while (database_row(database, rows)) {
        Cursor bytes = column_bytes(rows, 1);
        if (!succeeded(database,
                       ARRAY_RESERVE(&copier->nodes, copier->nodes.count + (size_t)(bytes.end - bytes.at) + 1)))
            return;
        bytes.failed = column_id(rows, 0) != copier->nodes.count;
        while (stack_node_decode(&bytes, (uint32_t)copier->nodes.count, &copier->nodes.items[copier->nodes.count]))
            bytes.failed = copier->nodes.items[copier->nodes.count++].location >= locations;
        if (bytes.failed)
            database_damaged(database);
    }
    if (succeeded(database, ARRAY_EXTEND(&copier->stack_ids, copier->nodes.count)) &&
        succeeded(database, ARRAY_EXTEND(&copier->location_ids, locations)) &&
        succeeded(database, ARRAY_EXTEND(&copier->function_ids, functions)) &&
        succeeded(database, ARRAY_EXTEND(&copier->file_ids, files)))
        copier->stack_ids.items[0] = 1;
}

void stack_copier_release(StackCopier *copier)
{
    array_release(&copier->nodes);
    array_release(&copier->stack_ids);
    array_release(&copier->location_ids);
    array_release(&copier->function_ids);
    array_release(&copier->file_ids);
    array_release(&copier->path);
}

typedef int (*CopyRow)(StackCopier *copier, uint32_t id, uint32_t *ret_id);

/* The profile's id for a row, which is copied if it has not been. */
static uint32_t copy_once(StackCopier *copier, IdArray *ids, uint64_t id, CopyRow copy)
{
    if (id >= ids->count) {
        database_damaged(copier->database);
        return 0;
    }
    uint32_t copied = 0;
    if (!ids->items[id] && succeeded(copier->database, copy(copier, (uint32_t)id, &copied)))
        ids->items[id] = copied + 1;
    return ids->items[id] - 1;
}

static int copy_file(StackCopier *copier, uint32_t id, uint32_t *ret_id)
{
    sqlite3_stmt *row = database_query(copier->database,
                                       "SELECT a.text, b.text, kind FROM file, string a, string b"
                                       " WHERE file.id = ? AND a.id = path AND b.id = build_id",
                                       NUMBER(id));
    if (!one_row(copier->database, row))
        return 0;
    return profile_add_file(copier->profile, column_text(row, 0), column_text(row, 1), column_id(row, 2), ret_id);
}

static int copy_function(StackCopier *copier, uint32_t id, uint32_t *ret_id)
{
    sqlite3_stmt *row = database_query(copier->database,
                                       "SELECT a.text, b.text FROM function, string a, string b"
                                       " WHERE function.id = ? AND a.id = name AND b.id = source",
                                       NUMBER(id));
    if (!one_row(copier->database, row))
        return 0;
    return profile_add_function(copier->profile, column_text(row, 0), column_text(row, 1), ret_id);
}

static int copy_location(StackCopier *copier, uint32_t id, uint32_t *ret_id)
{
    Database *database = copier->database;
    sqlite3_stmt *row =
        database_query(database, "SELECT file, offset, into_function, lines FROM location WHERE id = ?", NUMBER(id));
    if (!one_row(database, row))
        return 0;

    ProfileLocation location;
    location.file = copy_once(copier, &copier->file_ids, column_id(row, 0), copy_file);
    location.offset = column_id(row, 1);
    location.is_named = true;
    location.line_count = 0;
    Cursor lines = column_bytes(row, 3);
    while (cursor_has_more(&lines) && location.line_count < NAMES_MAX_INLINE_DEPTH) {
        ProfileLine *line = &location.lines[location.line_count++];
        line->function = copy_once(copier, &copier->function_ids, cursor_varint(&lines), copy_function);
        line->line = (uint32_t)cursor_varint(&lines);
    }
    if (lines.failed || cursor_has_more(&lines))
        database_damaged(database);
    if (database->failure)
        return 0;
    if (location.line_count)
        return profile_add_location(copier->profile, &location, ret_id);
    return profile_add_unnamed(copier->profile, location.file, location.offset, location.offset - column_id(row, 2),
                               ret_id);
}

uint32_t stack_copier_copy(StackCopier *copier, uint32_t stack)
{
    Database *database = copier->database;
    for (copier->path.count = 0; !copier->stack_ids.items[stack]; stack = copier->nodes.items[stack].parent)
        if (!succeeded(database, ARRAY_PUSH(&copier->path, stack)))
            return 0;

    uint32_t node = copier->stack_ids.items[stack] - 1;
    while (copier->path.count) {
        stack = copier->path.items[--copier->path.count];
        uint32_t location =
            copy_once(copier, &copier->location_ids, copier->nodes.items[stack].location, copy_location);
        if (database->failure || !succeeded(database, profile_add_node(copier->profile, node, location, &node)))
            return 0;
        copier->stack_ids.items[stack] = node + 1;
    }
    return node;
}
