#include "export/table_formats.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "export/escape.h"

int table_format_find(const char *name, TableFormat *ret, Error *error)
{
    static const char *const names[] = {[TABLE_TEXT] = "text", [TABLE_CSV] = "csv", [TABLE_JSON] = "json"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!*name || string_equal(names[i], name)) {
            *ret = (TableFormat)i;
            return 0;
        }
    return error_set(error, -EINVAL, "there is no format '%.80s' for tables; choose one of text, csv, json", name);
}

/* The heading for row -1. The result may point into `room`. */
static const char *cell_text(const Table *table, ssize_t row, size_t index, int32_t utc_offset_s, ShortText *room)
{
    const Column *column = &table->columns[index];
    const Cell *cell = row < 0 ? NULL : &table->rows.items[row].cells[index];
    if (!cell) {
        snprintf(room->text, sizeof room->text, "%s", column->name);
        for (char *letter = room->text; *letter; letter++)
            *letter = (char)toupper(*letter);
    } else if (column->kind == COLUMN_TEXT)
        return cell->text;
    else if (column->kind == COLUMN_TIME)
        *room = cell->number ? date_format(cell->number, utc_offset_s) : (ShortText){"-"};
    else if (column->kind == COLUMN_DURATION)
        *room = duration_format(cell->number);
    else
        snprintf(room->text, sizeof room->text, "%" PRId64, cell->number);
    return room->text;
}

static void write_text(const Table *table, int32_t utc_offset_s, FILE *out)
{
    size_t widths[TABLE_MAX_COLUMNS] = {0};
    ssize_t first = table->column_count > 1 && table->rows.count ? -1 : 0, count = (ssize_t)table->rows.count;
    ShortText room;
    for (ssize_t row = first; row < count; row++)
        for (size_t i = 0; i < table->column_count; i++)
            widths[i] = MAXIMUM(widths[i], text_width(cell_text(table, row, i, utc_offset_s, &room)));

    for (ssize_t row = first; row < count; row++)
        for (size_t i = 0; i < table->column_count; i++) {
            const char *text = cell_text(table, row, i, utc_offset_s, &room);
            int padding = (int)(widths[i] - text_width(text));
            bool is_last = i + 1 == table->column_count;
            bool is_number = table->columns[i].kind == COLUMN_COUNT || table->columns[i].kind == COLUMN_DURATION;
            fprintf(out, "%*s%s%*s%s", is_number ? padding : 0, "", text, is_number || is_last ? 0 : padding, "",
                    is_last ? "\n" : "  ");
        }
}

static const char *unit_suffix(const Column *column)
{
    return column->kind == COLUMN_TIME || column->kind == COLUMN_DURATION ? "_ns" : "";
}

static void write_cell(const Column *column, const Cell *cell, TableFormat format, FILE *out)
{
    if (column->kind == COLUMN_TEXT)
        (format == TABLE_JSON ? write_json_string : write_csv_field)(out, cell->text);
    else if (column->kind == COLUMN_TIME && !cell->number)
        fputs(format == TABLE_JSON ? "null" : "", out);
    else
        fprintf(out, "%" PRId64, cell->number);
}

static void write_csv(const Table *table, FILE *out)
{
    for (size_t i = 0; i < table->column_count; i++)
        fprintf(out, "%s%s%c", table->columns[i].name, unit_suffix(&table->columns[i]),
                i + 1 < table->column_count ? ',' : '\n');
    ARRAY_EACH(row, &table->rows)
        for (size_t i = 0; i < table->column_count; i++) {
            write_cell(&table->columns[i], &row->cells[i], TABLE_CSV, out);
            putc(i + 1 < table->column_count ? ',' : '\n', out);
        }
}

static void write_json(const Table *table, FILE *out)
{
    putc('[', out);
    ARRAY_EACH(row, &table->rows) {
        fputs(row == table->rows.items ? "\n  {" : ",\n  {", out);
        for (size_t i = 0; i < table->column_count; i++) {
            fprintf(out, "%s\"%s%s\": ", i ? ", " : "", table->columns[i].name, unit_suffix(&table->columns[i]));
            write_cell(&table->columns[i], &row->cells[i], TABLE_JSON, out);
        }
        putc('}', out);
    }
    fputs(table->rows.count ? "\n]\n" : "]\n", out);
}

void export_table(const Table *table, TableFormat format, int32_t utc_offset_s, FILE *out)
{
    if (format == TABLE_TEXT)
        write_text(table, utc_offset_s, out);
    else
        (format == TABLE_CSV ? write_csv : write_json)(table, out);
}
