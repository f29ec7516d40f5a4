#include "export/table_formats.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "export/describe.h"
#include "export/escape.h"
#include "export/json_members.h"
#include "export/text_columns.h"

#define COLUMN_GAP 2
#define NARROWEST_TEXT 16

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

static Labels labels_of(const Table *table, const Cell *cell)
{
    return (Labels){interner_key(&table->texts, cell->text), interner_key_size(&table->texts, cell->text)};
}

/* As in a selector. */
static void append_labels(Buffer *out, Labels labels)
{
    LABELS_EACH(name, labels) {
        buffer_printf(out, "%s%s=\"", name == labels.bytes ? "" : ",", name);
        for (const char *at = label_value(name); *at; at++)
            buffer_printf(out, "%s%c", *at == '"' ? "\\" : "", *at);
        buffer_printf(out, "\"");
    }
}

static void append_scaled(Buffer *out, double number)
{
    const char *prefix = "kMGTP";
    if (number < 1e5)
        return buffer_printf(out, "%.0f", number);
    for (number /= 1000; number >= 999.5 && prefix[1]; number /= 1000)
        prefix++;
    buffer_printf(out, "%.*f %c", number < 10 ? 2 : number < 100, number, *prefix);
}

static size_t number_count(Labels numbers)
{
    return numbers.size / sizeof(int64_t);
}

static int64_t number_at(Labels numbers, size_t index)
{
    int64_t number;
    memcpy(&number, numbers.bytes + index * sizeof number, sizeof number);
    return number;
}

/* Any count above 0 has a bar. */
static void append_bars(Buffer *out, Labels counts)
{
    static const char *const bars[] = {"·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    int64_t most = 1;
    for (size_t i = 0; i < number_count(counts); i++)
        most = MAXIMUM(most, number_at(counts, i));
    for (size_t i = 0; i < number_count(counts); i++)
        buffer_printf(out, "%s", bars[(MAXIMUM(number_at(counts, i), 0) * (COUNT_OF(bars) - 1) + most - 1) / most]);
}

static int decimals_for(double size)
{
    if (size >= 1000 || size == 0)
        return 0;
    if (size >= 10)
        return 1;
    return size >= 0.1 ? 2 : 3;
}

static void append_for_people(Buffer *out, const Table *table, ColumnKind kind, const Cell *cell, int32_t utc_offset_s)
{
    double size = cell->real < 0 ? -cell->real : cell->real;
    switch (kind) {
    case COLUMN_TEXT:
        if (table->column_count == 1 || table->keeps_ids)
            return buffer_printf(out, "%s", labels_of(table, cell).bytes);
        return text_append_with_short_ids(out, labels_of(table, cell).bytes);
    case COLUMN_LABELS:
        return append_labels(out, labels_of(table, cell));
    case COLUMN_NUMBERS:
        return append_bars(out, labels_of(table, cell));
    case COLUMN_TIME:
        return buffer_printf(out, "%s", date_format(cell->number, utc_offset_s).text);
    case COLUMN_MOMENT:
        return buffer_printf(out, "%s.%03d", date_format(cell->number, utc_offset_s).text,
                             (int)(cell->number / NS_PER_MS % 1000));
    case COLUMN_COUNT:
        return buffer_printf(out, "%" PRId64, cell->number);
    case COLUMN_DURATION:
        if (cell->number > 0 && cell->number < NS_PER_US)
            return buffer_printf(out, "%" PRId64 " ns", cell->number);
        return buffer_printf(out, "%s", duration_format(cell->number).text);
    case COLUMN_REAL:
        return buffer_printf(out, "%.*f", decimals_for(size), cell->real);
    case COLUMN_SCALED:
        return append_scaled(out, cell->real);
    case COLUMN_BYTES:
        return buffer_printf(out, "%s%s", cell->real <= -1 ? "-" : "",
                             text_from_bytes((uint64_t)MINIMUM(size, 1e18)).text);
    case COLUMN_SHARE:
        return buffer_printf(out, "%.1f%%", 100 * cell->real);
    }
}

/* Some rows of a table, as text. */
typedef struct Section {
    const Table *table;
    size_t first, end;
    int32_t utc_offset_s;
    FILE *out;
    size_t widths[TABLE_MAX_COLUMNS]; /* 0 for a column that is left out */
    Buffer text;
} Section;

/* The heading for a NULL row. It lasts until the next call. */
static const char *cell_text(Section *section, const Cell *row, size_t index)
{
    const Column *column = &section->table->columns[index];
    buffer_clear(&section->text);
    if (!row && column->heading)
        return column->heading;
    for (const char *letter = column->name; !row && *letter; letter++)
        buffer_printf(&section->text, "%c", toupper(*letter));
    if (row && row[index].state == CELL_UNKNOWN)
        return column->kind == COLUMN_TIME ? "-" : "n/a";
    if (row && row[index].state == CELL_SET)
        append_for_people(&section->text, section->table, column->kind, &row[index], section->utc_offset_s);
    return section->text.size || column->kind != COLUMN_TEXT ? buffer_text(&section->text) : "-";
}

static void measure(Section *section)
{
    const Table *table = section->table;
    for (size_t i = 0; i < table->column_count; i++) {
        size_t width = 0, heading = text_columns(cell_text(section, NULL, i));
        for (size_t row = section->first; row < section->end && heading; row++)
            if (table_row(table, row)[i].state != CELL_BLANK)
                width = MAXIMUM(width, text_columns(cell_text(section, table_row(table, row), i)));
        section->widths[i] = width ? MAXIMUM(width, heading) : 0;
    }
}

/* Narrows the widest columns of text until a line fits. */
static void fit(Section *section)
{
    const Table *table = section->table;
    size_t *widths = section->widths, line = 0;
    for (size_t i = 0; i < table->column_count; i++)
        if (widths[i])
            line += widths[i] + (line ? COLUMN_GAP : 0);
    while (table->line_width && line > table->line_width) {
        size_t *widest = NULL;
        for (size_t i = 0; i < table->column_count; i++)
            if (table->columns[i].kind == COLUMN_TEXT && widths[i] > (widest ? *widest : NARROWEST_TEXT))
                widest = &widths[i];
        if (!widest)
            return;
        --*widest;
        line--;
    }
}

/* Names tend to differ at either end, so the middle goes. */
static void write_shortened(const char *text, size_t width, FILE *out)
{
    size_t length = text_columns(text);
    if (length <= width) {
        fputs(text, out);
        return;
    }

    size_t head_width = (width - 1) / 2, tail_width = width - 1 - head_width;
    TextPrefix head = text_prefix_within(text, head_width);
    TextPrefix dropped = text_prefix_within(text, length - tail_width);
    if (dropped.columns < length - tail_width)
        dropped = text_prefix_within(text, length - tail_width + 1);

    /* A wide character at either cut leaves a column over. */
    size_t spare = width - 1 - head.columns - (length - dropped.columns);
    fprintf(out, "%.*s…%*s%s", (int)head.bytes, text, (int)spare, "", text + dropped.bytes);
}

static void write_line(Section *section, const Cell *row)
{
    int spaces = 0;
    for (size_t i = 0; i < section->table->column_count; i++) {
        if (!section->widths[i])
            continue;
        const char *text = cell_text(section, row, i);
        int padding = (int)(section->widths[i] - MINIMUM(text_columns(text), section->widths[i]));
        bool is_number = section->table->columns[i].kind >= COLUMN_COUNT;
        fprintf(section->out, "%*s", spaces + (is_number ? padding : 0), "");
        write_shortened(text, section->widths[i], section->out);
        spaces = COLUMN_GAP + (is_number ? 0 : padding);
    }
    putc('\n', section->out);
}

static void write_text(const Table *table, int32_t utc_offset_s, FILE *out)
{
    Section section = {table, .utc_offset_s = utc_offset_s, .out = out};
    for (size_t rows = table_row_count(table); section.first < rows; section.first = section.end) {
        while (section.end < rows &&
               (!table->has_sections || table_row(table, section.end)->text == table_row(table, section.first)->text))
            section.end++;
        measure(&section);
        fit(&section);
        fputs(section.first ? "\n" : "", out);
        if (table->column_count > 1)
            write_line(&section, NULL);
        for (size_t row = section.first; row < section.end; row++)
            write_line(&section, table_row(table, row));
    }
    buffer_release(&section.text);
}

ColumnKey column_key(const Column *column)
{
    bool is_in_ns = column->kind == COLUMN_TIME || column->kind == COLUMN_MOMENT || column->kind == COLUMN_DURATION;
    ColumnKey key;
    snprintf(key.text, sizeof key.text, "%s%s", column->name, is_in_ns ? "_ns" : "");
    return key;
}

/* A large count that is kept as a real still gets all its digits. */
static int significant_digits(double real)
{
    return real >= 1e10 && real < 1e15 ? 15 : 10;
}

static void write_csv_cell(const Table *table, ColumnKind kind, const Cell *cell, FILE *out)
{
    if (cell->state != CELL_SET)
        return;

    if (kind == COLUMN_TEXT)
        write_csv_field(out, labels_of(table, cell).bytes);
    else if (kind == COLUMN_LABELS) {
        SCOPED(buffer_release) Buffer text = {0};
        append_labels(&text, labels_of(table, cell));
        write_csv_field(out, buffer_text(&text));
    } else if (kind == COLUMN_NUMBERS) {
        Labels numbers = labels_of(table, cell);
        for (size_t i = 0; i < number_count(numbers); i++)
            fprintf(out, "%s%" PRId64, i ? " " : "", number_at(numbers, i));
    } else if (kind >= COLUMN_REAL)
        fprintf(out, "%.*g", significant_digits(cell->real), cell->real);
    else
        fprintf(out, "%" PRId64, cell->number);
}

void export_csv_begin_row(const Table *table, size_t row, FILE *out)
{
    for (size_t i = 0; i < table->column_count; i++) {
        if (i)
            putc(',', out);
        write_csv_cell(table, table->columns[i].kind, &table_row(table, row)[i], out);
    }
}

static void write_csv(const Table *table, FILE *out)
{
    for (size_t i = 0; i < table->column_count; i++)
        fprintf(out, "%s%c", column_key(&table->columns[i]).text, i + 1 < table->column_count ? ',' : '\n');
    for (size_t row = 0; row < table_row_count(table); row++) {
        export_csv_begin_row(table, row, out);
        putc('\n', out);
    }
}

static void put_cell(JsonWriter *json, const Table *table, const Column *column, const Cell *cell)
{
    ColumnKey key = column_key(column);
    if (cell->state != CELL_SET)
        json_put_null(json, key.text);
    else if (column->kind == COLUMN_TEXT)
        json_put_text(json, key.text, labels_of(table, cell).bytes);
    else if (column->kind == COLUMN_LABELS)
        json_put_labels(json, key.text, labels_of(table, cell));
    else if (column->kind == COLUMN_NUMBERS) {
        Labels numbers = labels_of(table, cell);
        json_begin_array(json, key.text, &json_one_line);
        for (size_t i = 0; i < number_count(numbers); i++)
            json_put_signed(json, NULL, number_at(numbers, i));
        json_end(json);
    } else if (column->kind >= COLUMN_REAL)
        json_put_real(json, key.text, cell->real, significant_digits(cell->real));
    else
        json_put_signed(json, key.text, cell->number);
}

void export_json_begin_row(JsonWriter *json, const char *key, const Table *table, size_t row)
{
    json_begin_object(json, key, &json_one_line);
    for (size_t i = 0; i < table->column_count; i++)
        put_cell(json, table, &table->columns[i], &table_row(table, row)[i]);
}

void export_json_rows(JsonWriter *json, const char *key, const Table *table)
{
    json_begin_array(json, key, json->depth ? &json_inner_lines : &json_lines);
    for (size_t row = 0; row < table_row_count(table); row++) {
        export_json_begin_row(json, NULL, table, row);
        json_end(json);
    }
    json_end(json);
}

void export_table(const Table *table, TableFormat format, int32_t utc_offset_s, FILE *out)
{
    if (format == TABLE_TEXT)
        write_text(table, utc_offset_s, out);
    else if (format == TABLE_CSV)
        write_csv(table, out);
    else {
        export_json_rows(&(JsonWriter){.out = out}, NULL, table);
        putc('\n', out);
    }
}

void export_json_begin_report(JsonWriter *json, const Report *report)
{
    json_begin_object(json, NULL, &json_lines);
    json_put_range(json, report->range, report->collected_ns);
    json_put_missing(json, &report->quality);
}

void export_report(const Report *report, TableFormat format, int32_t utc_offset_s, FILE *out)
{
    if (format == TABLE_JSON) {
        JsonWriter json = {.out = out};
        export_json_begin_report(&json, report);
        export_json_rows(&json, "rows", &report->table);
        json_finish(&json);
        return;
    }
    if (format == TABLE_TEXT) {
        SCOPED(buffer_release) Buffer heading = {0};
        describe_range(report->range, utc_offset_s, &heading);
        buffer_printf(&heading, "\n");
        quality_describe_missing(&report->quality, &heading);
        fprintf(out, "%s%s\n%s", report->title, buffer_text(&heading), report->table.cells.count ? "\n" : "");
    }
    export_table(&report->table, format, utc_offset_s, out);
}
