#include "query/reports/report_parts.h"

#include <stdio.h>

void rows_release(Rows *rows)
{
    interner_release(&rows->keys);
    buffer_release(&rows->all);
    buffer_release(&rows->key);
}

void rows_add_labels(Rows *rows, const StringArray *by, Labels labels)
{
    ARRAY_EACH(name, by)
        labels_add(&rows->key, *name, labels_get(labels, *name));
}

void *rows_find(Rows *rows)
{
    uint32_t id;
    int r = rows->key.failed || rows->all.failed
                ? -ENOMEM
                : interner_add(&rows->keys, buffer_text(&rows->key), rows->key.size, &id);
    buffer_clear(&rows->key);
    RowHead *added = r > 0 ? buffer_extend(&rows->all, rows->size) : NULL;
    if (added) {
        memset(added, 0, rows->size);
        added->key = id;
    }
    return r == 0 ? rows_at(rows, id) : added;
}

static int by_rank(const void *left, const void *right)
{
    const RowHead *a = left, *b = right;
    return COMPARE(b->rank, a->rank) ?: COMPARE(a->key, b->key);
}

size_t report_limit(Report *report, size_t count, size_t limit)
{
    if (!limit || count <= limit)
        return count;
    REPORT_NOTE(report, "%zu more row%s left out; --limit shows more", count - limit,
                count - limit > 1 ? "s are" : " is");
    return limit;
}

size_t rows_choose(Rows *rows, size_t limit, Report *report)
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
