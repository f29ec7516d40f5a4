#include "store/format/counter_chunk.h"

#include <math.h>

#include "store/format/chunk.h"

#define POINT_MAX_BYTES (VARINT_MAX_BYTES + VARINT_MAX_BYTES + sizeof(double))

static void encode(const Points *points, int64_t last_end_ns, Buffer *out)
{
    uint8_t *at = buffer_extend(out, points->count * POINT_MAX_BYTES);
    if (!at)
        return;
    ARRAY_EACH(point, points) {
        at = varint_put(at, zigzag_encode(point->start_ns - last_end_ns));
        at = varint_put(at, (uint64_t)point->duration_ns);
        at = mempcpy(at, &point->value, sizeof point->value);
        last_end_ns = point->start_ns + point->duration_ns;
    }
    buffer_truncate(out, (size_t)(at - out->bytes));
}

void counter_chunk_insert(Database *database, int64_t id, uint32_t series, int64_t window_start_ns,
                          const Points *points)
{
    SCOPED(buffer_release) Buffer bytes = {0};
    encode(points, window_start_ns, &bytes);
    if (bytes.failed)
        database_fail(database, -ENOMEM, "out of memory");
    database_run(database, "INSERT INTO counter_chunk VALUES (?, ?, NULL, NULL, ?)", NUMBER(id), NUMBER(series),
                 BLOB(bytes.bytes, bytes.size));
}

void counter_chunk_insert_sum(Database *database, int64_t id, uint32_t series, int64_t window_start_ns,
                              const PointSum *sum)
{
    counter_chunk_insert(database, id, series, window_start_ns, &(Points){(Point[]){point_sum_mean(sum)}, 1, 1});
    database_run(database, "UPDATE counter_chunk SET least = ?, most = ? WHERE id = ?", REAL(sum->least),
                 REAL(sum->most), NUMBER(id));
}

PointReader point_reader(Database *database, int64_t window_id, int64_t window_start_ns)
{
    PointReader reader = {.database = database, .window_start_ns = window_start_ns};
    reader.rows =
        database_query(database, "SELECT series, least, most, points FROM counter_chunk WHERE id >= ? AND id < ?",
                       CHUNKS_OF(window_id));
    return reader;
}

static double extreme_at(const PointReader *reader, int column)
{
    return sqlite3_column_type(reader->rows, column) == SQLITE_NULL ? reader->point.value
                                                                    : sqlite3_column_double(reader->rows, column);
}

bool point_reader_next(PointReader *reader)
{
    Point *point = &reader->point;
    while (!cursor_has_more(&reader->bytes)) {
        if (!reader->rows || !database_row(reader->database, reader->rows))
            return false;
        reader->series = column_id(reader->rows, 0);
        reader->bytes = column_bytes(reader->rows, 3);
        *point = (Point){.start_ns = reader->window_start_ns};
    }
    int64_t end_ns = point->start_ns + point->duration_ns;
    bool is_sound = !__builtin_add_overflow(end_ns, zigzag_decode(cursor_varint(&reader->bytes)), &point->start_ns);
    point->duration_ns = (int64_t)cursor_varint(&reader->bytes);
    uint64_t bits = cursor_fixed(&reader->bytes, sizeof bits);
    memcpy(&point->value, &bits, sizeof bits);
    reader->least = extreme_at(reader, 1);
    reader->most = extreme_at(reader, 2);
    if (!is_sound || reader->bytes.failed || point->start_ns < 0 || point->duration_ns <= 0 ||
        !isfinite(point->value + reader->least + reader->most) ||
        __builtin_add_overflow(point->start_ns, point->duration_ns, &end_ns))
        database_damaged(reader->database);
    return !reader->database->failure;
}
