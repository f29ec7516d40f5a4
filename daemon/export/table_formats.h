/* The formats that a table can be written in. */
#pragma once

#include <stdio.h>

#include "base/error.h"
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

/* As parts of other JSON: one row's object, and the array of all. */
void export_json_row(const Table *table, size_t row, FILE *out);
void export_json_rows(const Table *table, const char *indent, FILE *out);

/* For rows that go on beyond the table: a report's object up to the array of its rows, and a row without its end. */
void export_json_report_start(const Report *report, FILE *out);
void export_row_start(const Table *table, size_t row, TableFormat format, FILE *out);

/* What CSV and JSON add to a column's name. */
const char *column_unit_suffix(const Column *column);
