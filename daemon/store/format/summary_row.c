#include "store/format/summary_row.h"

#define FIRST_VERSION 3

void summary_row_insert(Database *database, int64_t window_id, const Summary *summary)
{
    SCOPED(buffer_release) Buffer bytes = {0};
    summary_encode(summary, &bytes);
    if (bytes.failed)
        return database_fail(database, -ENOMEM, "out of memory");
    database_run(database, "INSERT INTO summary VALUES (?, ?)", NUMBER(window_id), BLOB(bytes.bytes, bytes.size));
}

bool summary_row_read(Database *database, int64_t window_id, Interner *names, SummaryCells *cells)
{
    if (database->version < FIRST_VERSION)
        return false;
    sqlite3_stmt *row = database_query(database, "SELECT cells FROM summary WHERE time_window = ?", NUMBER(window_id));
    if (!database_row(database, row))
        return false;
    int r = summary_decode(column_bytes(row, 0), names, cells);
    sqlite3_reset(row);
    if (r == -EBADMSG)
        database_damaged(database);
    else if (r < 0)
        database_fail(database, -ENOMEM, "out of memory");
    return r == 0;
}
