/* What the reports share. */
#pragma once

#include "model/counter.h"
#include "query/profile/query.h"
#include "query/reports/report.h"

/* Each fills a zeroed report, whose rows go by the labels of `by`. */
int report_gpu(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
               Error *error);
int report_pmu(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
               Error *error);
int report_ibs(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
               Error *error);
int report_heap(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
                Error *error);

/* The same for FreeRTOS's tables. It returns 1, or 0 and leaves the report alone if there are none. */
int report_tables(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
                  Error *error);

/* How many of `count` rows a limit allows, with a note if that is not all. 0 is no limit. */
size_t report_limit(Report *report, size_t count, size_t limit);

/* Rows that are summed up under a key of labels. Each is a struct that starts with a RowHead. */
typedef struct RowHead {
    uint32_t key;
    double rank;
} RowHead;

typedef struct Rows {
    size_t size; /* of one; set this, and zero the rest */
    Interner keys;
    Buffer all, key;
} Rows;

void rows_release(Rows *rows);

/* Adds the labels of `by` to the key that is being made in `rows->key`. */
void rows_add_labels(Rows *rows, const StringArray *by, Labels labels);

/* The row for that key, until the next call; NULL without memory. It starts the next key. */
void *rows_find(Rows *rows);

/* Sorts them by falling rank, and keeps as many as the limit allows, with a note. Returns their number. */
size_t rows_choose(Rows *rows, size_t limit, Report *report);

static inline void *rows_at(const Rows *rows, size_t index)
{
    return rows->all.bytes + index * rows->size;
}

static inline Labels rows_labels(const Rows *rows, const RowHead *row)
{
    return (Labels){interner_key(&rows->keys, row->key), interner_key_size(&rows->keys, row->key)};
}

/* A column, or a cell, for each label. */
void report_add_label_columns(Table *table, const StringArray *by);
void report_add_label_cells(Table *table, const StringArray *by, Labels labels);

#define REPORT_NOTE(report, ...) ((report)->table.failed |= quality_add_note(&(report)->quality, __VA_ARGS__) < 0)
