#include "model/answer/table.h"

#include <stdarg.h>
#include <stdio.h>

void table_release(Table *table)
{
    array_release(&table->cells);
    interner_release(&table->texts);
}

void table_add_columns(Table *table, const Column *columns, size_t count)
{
    for (size_t i = 0; i < count && table->column_count < TABLE_MAX_COLUMNS; i++)
        table->columns[table->column_count++] = columns[i];
}

static void add(Table *table, Cell cell)
{
    table->failed |= ARRAY_PUSH(&table->cells, cell) < 0;
}

void table_labels(Table *table, Labels labels)
{
    Cell cell = {.state = CELL_SET};
    table->failed |= interner_add(&table->texts, labels.bytes, labels.size, &cell.text) < 0;
    add(table, cell);
}

void table_text(Table *table, const char *text)
{
    table_labels(table, (Labels){text, strlen(text)});
}

void table_numbers(Table *table, const int64_t *numbers, size_t count)
{
    table_labels(table, (Labels){(const char *)numbers, count * sizeof *numbers});
}

void table_blanks(Table *table, size_t count)
{
    while (count--)
        add(table, (Cell){.state = CELL_BLANK});
}

void table_number(Table *table, bool is_known, int64_t number)
{
    add(table, (Cell){is_known ? CELL_SET : CELL_UNKNOWN, .number = number});
}

void table_real(Table *table, bool is_known, double real)
{
    add(table, (Cell){is_known && __builtin_isfinite(real) ? CELL_SET : CELL_UNKNOWN, .real = real});
}

void report_release(Report *report)
{
    table_release(&report->table);
    quality_release(&report->quality);
}

void report_add_note(Report *report, const char *format, ...)
{
    char note[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    if (quality_add_note(&report->quality, "%s", note) < 0)
        report->table.failed = true;
}

size_t report_limit(Report *report, size_t count, size_t limit)
{
    if (!limit || count <= limit)
        return count;
    report_add_note(report, "%zu more row%s left out; --limit shows more", count - limit,
                    count - limit > 1 ? "s are" : " is");
    return limit;
}

int table_check_names(const Table *table, Error *error)
{
    for (size_t i = 0; i < table->column_count; i++)
        for (size_t before = 0; before < i; before++)
            if (string_equal(table->columns[i].name, table->columns[before].name))
                return error_set(error, -EINVAL,
                                 "--by: '%s' is a column here, and no label; profctl list labels shows them",
                                 table->columns[i].name);
    return 0;
}
