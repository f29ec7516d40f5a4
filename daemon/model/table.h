/* Rows and named columns: what commands print that is not a profile. */
#pragma once

#include "base/array.h"

#define TABLE_MAX_COLUMNS 8

typedef enum ColumnKind {
    COLUMN_TEXT,
    COLUMN_COUNT,
    COLUMN_TIME,     /* wall clock, in ns; 0 for unknown */
    COLUMN_DURATION, /* in ns */
} ColumnKind;

/* In CSV and JSON a time or a duration is a number, and its name ends in _ns. */
typedef struct Column {
    const char *name;
    ColumnKind kind;
} Column;

typedef struct Cell {
    const char *text; /* printable UTF-8, for COLUMN_TEXT */
    int64_t number;
} Cell;

typedef struct Row {
    Cell cells[TABLE_MAX_COLUMNS];
} Row;

typedef struct Table {
    const Column *columns;
    size_t column_count;
    ARRAY(Row) rows;
    StringArray texts;
} Table;

void table_release(Table *table);

/* Copies the row's texts. */
int table_add(Table *table, Row row);
