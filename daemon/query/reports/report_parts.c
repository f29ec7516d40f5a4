#include "query/reports/report_parts.h"

#include <assert.h>
#include <stdio.h>

void rows_release(ReportRows *rows)
{
    interner_release(&rows->keys);
    buffer_release(&rows->all);
    buffer_release(&rows->key);
}

void rows_add_labels(ReportRows *rows, const StringArray *by, Labels labels)
{
    ARRAY_EACH(name, by)
        labels_add(&rows->key, *name, labels_get(labels, *name));
}

void *rows_find(ReportRows *rows)
{
    if (rows->key.failed || rows->all.failed)
        return NULL;

    uint32_t id;
    int r = interner_add(&rows->keys, buffer_text(&rows->key), rows->key.size, &id);
    buffer_clear(&rows->key);
    if (r < 0)
        return NULL;
    if (r == 0)
        return rows_at(rows, id);

    assert(rows->size >= sizeof(RowHead));
    RowHead *added = buffer_extend(&rows->all, rows->size);
    if (!added)
        return NULL;
    memset(added, 0, rows->size);
    added->key = id;
    return added;
}

static int by_rank(const void *left, const void *right)
{
    const RowHead *a = left, *b = right;
    return COMPARE(b->rank, a->rank) ?: COMPARE(a->key, b->key);
}

size_t rows_choose(ReportRows *rows, size_t limit, Report *report)
{
    size_t count = rows->all.size / rows->size;
    array_sort(rows->all.bytes, count, rows->size, by_rank);
    return report_limit(report, count, limit);
}

void report_add_label_columns(Table *table, const StringArray *by)
{
    ARRAY_EACH(name, by) {
        Column column = {.kind = COLUMN_TEXT};
        snprintf(column.name, sizeof column.name, "%s", *name);
        table_add_columns(table, &column, 1);
    }
}

void report_add_label_cells(Table *table, const StringArray *by, Labels labels)
{
    ARRAY_EACH(name, by)
        table_text(table, labels_get(labels, *name));
}
