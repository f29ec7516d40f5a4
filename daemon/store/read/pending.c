#include "store/read/pending.h"

void pending_windows_read(Database *database, const PendingBounds *bounds, PendingWindows *windows)
{
    sqlite3_stmt *rows = database_query(
        database,
        "SELECT id, start_ns, end_ns, period_ns, kind FROM time_window WHERE id > min(?1, ?2) AND recording = 0"
        " AND ((id > ?1 AND (kind = ?4 OR (kind = ?5 AND +end_ns > ?3)))"
        " OR (id > ?2 AND kind = ?6 AND serial NOT BETWEEN ?7 AND ?8)) ORDER BY id",
        NUMBER(bounds->closed_id), NUMBER(bounds->open_id), NUMBER(bounds->closed_end_ns), NUMBER(WINDOW_CLOSED),
        NUMBER(WINDOW_THINNED), NUMBER(WINDOW_OPEN), NUMBER(bounds->first_serial), NUMBER(bounds->last_serial));
    while (database_row(database, rows)) {
        PendingWindow window = {.id = sqlite3_column_int64(rows, 0),
                                .range = {sqlite3_column_int64(rows, 1), sqlite3_column_int64(rows, 2)},
                                .period_ns = (uint64_t)sqlite3_column_int64(rows, 3),
                                .kind = column_id(rows, 4)};
        if (window.id < 0 || window.id >= INT64_MAX / CHUNKS_PER_WINDOW || window.range.start_ns < 0 ||
            window.range.end_ns < window.range.start_ns)
            database_damaged(database);
        else
            reader_has_memory(database, ARRAY_PUSH(windows, window));
    }
}

int64_t pending_last_id_until(Database *database, int64_t highest_id, int64_t end_ns)
{
    sqlite3_stmt *row =
        database_query(database, "SELECT id FROM time_window WHERE id <= ? AND +end_ns <= ? ORDER BY id DESC",
                       NUMBER(highest_id), NUMBER(end_ns));
    return database_number(database, row, 0);
}
