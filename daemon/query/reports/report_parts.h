/* What the reports share: rows that are summed by labels, and the columns of those labels. */
#pragma once

#include "model/counter.h"
#include "query/profile/query.h"
#include "query/reports/report.h"

/* Rows that are summed up under a key of labels. Each is a struct that starts with a RowHead. */
typedef struct RowHead {
    uint32_t key;
    double rank;
} RowHead;

typedef struct ReportRows {
    size_t size; /* of one; set this, and zero the others */
    Interner keys;
    Buffer all, key;
} ReportRows;

void rows_release(ReportRows *rows);

/* Adds the labels of `by` to the key that is being made in `rows->key`. */
void rows_add_labels(ReportRows *rows, const StringArray *by, Labels labels);

/* The row for that key, until the next call; NULL without memory. It starts the next key. */
void *rows_find(ReportRows *rows);

/* Sorts them by falling rank, and keeps as many as the limit allows, with a note. Returns their number. */
size_t rows_choose(ReportRows *rows, size_t limit, Report *report);

static inline void *rows_at(const ReportRows *rows, size_t index)
{
    return rows->all.bytes + index * rows->size;
}

static inline Labels rows_labels(const ReportRows *rows, const RowHead *row)
{
    return (Labels){interner_key(&rows->keys, row->key), interner_key_size(&rows->keys, row->key)};
}

/* A column, or a cell, for each label. */
void report_add_label_columns(Table *table, const StringArray *by);
void report_add_label_cells(Table *table, const StringArray *by, Labels labels);
