/* A report as CSV or JSON whose rows are too many to hold. Each is a row of the report's table, and then numbers. */
#pragma once

#include "base/decimal.h"
#include "export/table_formats.h"

#define ROW_STREAM_MAX_NUMBERS 8

/* Zero it at first. */
typedef struct RowStream {
    TableFormat format;
    FILE *out;
    char *texts;          /* the table's rows, and then what goes before each number */
    ARRAY(size_t) starts; /* of those, and their end */
    size_t table_rows, number_count;
    DecimalRun runs[ROW_STREAM_MAX_NUMBERS];
    JsonWriter json;
} RowStream;

void row_stream_release(RowStream *stream);

/* Writes all that comes before the rows. 0 or -ENOMEM. */
int row_stream_begin(RowStream *stream, const Report *report, const Column *columns, size_t count, TableFormat format,
                     FILE *out);

/* No number is negative. False once the output has failed. */
bool row_stream_add(RowStream *stream, size_t table_row, const int64_t *numbers);
void row_stream_end(RowStream *stream);
