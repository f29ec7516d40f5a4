#include "export/row_stream.h"

/* What goes before a number is copied in one piece of this size, whatever its length. */
#define JOINT_ROOM_BYTES 48

void row_stream_release(RowStream *stream)
{
    free(stream->texts);
    array_release(&stream->starts);
}

static int prepare_texts(RowStream *stream, const Table *table, const Column *columns)
{
    size_t size;
    FILE *texts = open_memstream(&stream->texts, &size);
    if (!texts)
        return -ENOMEM;
    bool is_json = stream->format == TABLE_JSON;
    int r = 0;
    for (size_t i = 0; i < stream->table_rows + stream->number_count; i++) {
        r |= ARRAY_PUSH(&stream->starts, (size_t)ftell(texts));
        if (i < stream->table_rows)
            export_row_start(table, i, stream->format, texts);
        else if (is_json)
            fprintf(texts, ", \"%.32s%s\": ", columns[i - stream->table_rows].name,
                    column_unit_suffix(&columns[i - stream->table_rows]));
        else
            putc(',', texts);
    }
    r |= ARRAY_PUSH(&stream->starts, (size_t)ftell(texts));
    fprintf(texts, "%*s", JOINT_ROOM_BYTES, "");
    r |= -ferror(texts);
    return fclose(texts) != 0 || r < 0 ? -ENOMEM : 0;
}

int row_stream_begin(RowStream *stream, const Report *report, const Column *columns, size_t count, TableFormat format,
                     FILE *out)
{
    *stream = (RowStream){format, out, .table_rows = table_row_count(&report->table), .number_count = count};
    if (prepare_texts(stream, &report->table, columns) < 0)
        return -ENOMEM;
    if (format == TABLE_JSON) {
        export_json_report_start(report, out);
        putc('[', out);
        return 0;
    }
    Table heading = {0};
    table_add_columns(&heading, report->table.columns, report->table.column_count);
    table_add_columns(&heading, columns, count);
    export_table(&heading, format, 0, out);
    return 0;
}

bool row_stream_add(RowStream *stream, size_t table_row, const int64_t *numbers)
{
    const size_t *starts = stream->starts.items + table_row, *joints = stream->starts.items + stream->table_rows;
    if (stream->format == TABLE_JSON)
        fputs(EXCHANGE(stream->has_rows, true) ? ",\n    " : "\n    ", stream->out);
    fwrite(stream->texts + starts[0], 1, starts[1] - starts[0], stream->out);

    char rest[ROW_STREAM_MAX_NUMBERS * (JOINT_ROOM_BYTES + DECIMAL_ROOM_BYTES)], *at = rest;
    for (size_t i = 0; i < stream->number_count; i++) {
        memcpy(at, stream->texts + joints[i], JOINT_ROOM_BYTES);
        at = decimal_put_next(at + (joints[i + 1] - joints[i]), (uint64_t)numbers[i], &stream->runs[i]);
    }
    *at++ = stream->format == TABLE_JSON ? '}' : '\n';
    return fwrite(rest, (size_t)(at - rest), 1, stream->out) == 1;
}

void row_stream_end(const RowStream *stream)
{
    if (stream->format == TABLE_JSON)
        fputs(stream->has_rows ? "\n  ]\n}\n" : "]\n}\n", stream->out);
}
