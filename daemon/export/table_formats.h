/* The formats that a table can be written in. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "export/json_writer.h"
#include "model/answer/table.h"

typedef enum TableFormat {
    TABLE_TEXT,
    TABLE_CSV,
    TABLE_JSON,
} TableFormat;

/* An empty name is text. -EINVAL for an unknown one. */
int table_format_find(const char *name, TableFormat *ret, Error *error);

/* As text, a table of one column is a bare list, for the shell. As JSON, it is an array of objects. */
void export_table(const Table *table, TableFormat format, int32_t utc_offset_s, FILE *out);

/* As text it has a heading, and as JSON it is an object with its quality figures and its `rows`. */
void export_report(const Report *report, TableFormat format, int32_t utc_offset_s, FILE *out);

/* As parts of other JSON: the array of all rows, and one row's object, which is left open. */
void export_json_rows(JsonWriter *json, const char *key, const Table *table);
void export_json_begin_row(JsonWriter *json, const char *key, const Table *table, size_t row);

/* For rows that go on beyond the table: a report's object up to its `rows`, and a row of CSV without its end. */
void export_json_begin_report(JsonWriter *json, const Report *report);
void export_csv_begin_row(const Table *table, size_t row, FILE *out);

typedef struct ColumnKey {
    char text[sizeof((Column *)NULL)->name + sizeof "_ns"];
} ColumnKey;

/* A column's name in CSV and JSON. */
ColumnKey column_key(const Column *column);
