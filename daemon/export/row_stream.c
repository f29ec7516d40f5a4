#include "export/row_stream.h"

#include <assert.h>

/* What goes before a number is copied in one piece of this size, whatever its length. */
#define JOINT_ROOM_BYTES 48

void row_stream_release(RowStream *stream)
{
    free(stream->texts);
    array_release(&stream->starts);
}

/* Notes where the next text starts, or the last one ends. */
static int mark_start(RowStream *stream, FILE *texts)
{
    return ARRAY_PUSH(&stream->starts, (size_t)ftell(texts));
}

static int write_texts(RowStream *stream, const Table *table, const Column *columns, FILE *texts)
{
    bool is_json = stream->format == TABLE_JSON;
    JsonWriter json = {.out = texts};
    for (size_t row = 0; row < stream->table_rows; row++) {
        if (mark_start(stream, texts) < 0)
            return -ENOMEM;
        json = (JsonWriter){.out = texts};
        if (is_json)
            export_json_begin_row(&json, NULL, table, row);
        else
            export_csv_begin_row(table, row, texts);
    }

    /* What would follow the last row follows any. Without a row, nothing can be added. */
    for (size_t i = 0; i < stream->number_count && stream->table_rows; i++) {
        if (mark_start(stream, texts) < 0)
            return -ENOMEM;
        if (is_json)
            json_start_value(&json, column_key(&columns[i]).text);
        else
            putc(',', texts);
        assert(ferror(texts) ||
               (size_t)ftell(texts) - stream->starts.items[stream->starts.count - 1] <= JOINT_ROOM_BYTES);
    }
    if (mark_start(stream, texts) < 0)
        return -ENOMEM;
    fprintf(texts, "%*s", JOINT_ROOM_BYTES, "");
    return ferror(texts) ? -ENOMEM : 0;
}

static int prepare_texts(RowStream *stream, const Table *table, const Column *columns)
{
    size_t size;
    FILE *texts = open_memstream(&stream->texts, &size);
    if (!texts)
        return -ENOMEM;
    int r = write_texts(stream, table, columns, texts);
    if (fclose(texts) != 0)
        return -ENOMEM;
    return r;
}

int row_stream_begin(RowStream *stream, const Report *report, const Column *columns, size_t count, TableFormat format,
                     FILE *out)
{
    assert(format != TABLE_TEXT && count <= ROW_STREAM_MAX_NUMBERS);

    *stream =
        (RowStream){format, out, .json.out = out, .table_rows = table_row_count(&report->table), .number_count = count};
    if (prepare_texts(stream, &report->table, columns) < 0)
        return -ENOMEM;
    if (format == TABLE_JSON) {
        export_json_begin_report(&stream->json, report);
        json_begin_array(&stream->json, "rows", &json_inner_lines);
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
    assert(table_row < stream->table_rows);

    const size_t *starts = stream->starts.items + table_row, *joints = stream->starts.items + stream->table_rows;
    if (stream->format == TABLE_JSON)
        json_start_value(&stream->json, NULL);
    fwrite(stream->texts + starts[0], 1, starts[1] - starts[0], stream->out);

    char line_end[ROW_STREAM_MAX_NUMBERS * (JOINT_ROOM_BYTES + DECIMAL_ROOM_BYTES)], *at = line_end;
    for (size_t i = 0; i < stream->number_count; i++) {
        memcpy(at, stream->texts + joints[i], JOINT_ROOM_BYTES);
        at = decimal_put_next(at + (joints[i + 1] - joints[i]), (uint64_t)numbers[i], &stream->runs[i]);
    }
    *at++ = stream->format == TABLE_JSON ? '}' : '\n';
    return fwrite(line_end, (size_t)(at - line_end), 1, stream->out) == 1;
}

void row_stream_end(RowStream *stream)
{
    if (stream->format != TABLE_JSON)
        return;
    json_end(&stream->json);
    json_finish(&stream->json);
}
