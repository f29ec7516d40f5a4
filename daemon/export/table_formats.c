#include "export/table_formats.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "export/describe.h"
#include "export/escape.h"
#include "export/json.h"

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
    while ((number /= 1000) >= 999.5 && prefix[1])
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

static void append_for_people(Buffer *out, const Table *table, ColumnKind kind, const Cell *cell, int32_t utc_offset_s)
{
    double size = cell->real < 0 ? -cell->real : cell->real;
    switch (kind) {
    case COLUMN_TEXT:
        return buffer_printf(out, "%s", labels_of(table, cell).bytes);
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
        return buffer_printf(out, "%.*f",
                             size >= 1000 || size == 0 ? 0
                             : size >= 10              ? 1
                             : size >= 0.1             ? 2
                                                       : 3,
                             cell->real);
    case COLUMN_SCALED:
        return append_scaled(out, cell->real);
    case COLUMN_BYTES:
        return buffer_printf(out, "%s", text_from_bytes((uint64_t)MINIMUM(size, 1e18)).text);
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
        size_t width = 0, heading = text_width(cell_text(section, NULL, i));
        for (size_t row = section->first; row < section->end && heading; row++)
            if (table_row(table, row)[i].state != CELL_BLANK)
                width = MAXIMUM(width, text_width(cell_text(section, table_row(table, row), i)));
        section->widths[i] = width ? MAXIMUM(width, heading) : 0;
    }
}

/* Narrows the widest columns of text until a line fits. */
static void fit(Section *section)
{
    const Table *table = section->table;
    size_t *widths = section->widths, line = 0;
    for (size_t i = 0; i < table->column_count; i++)
        line += widths[i] ? widths[i] + (line ? COLUMN_GAP : 0) : 0;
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

static const char *skip_characters(const char *text, size_t count)
{
    for (; *text && count; count--)
        do
            text++;
        while ((*text & 0xc0) == 0x80);
    return text;
}

/* Names tend to differ at either end, so the middle goes. */
static void write_shortened(const char *text, size_t width, FILE *out)
{
    size_t length = text_width(text), head = (width - 1) / 2;
    if (length > width) {
        fprintf(out, "%.*s…", (int)(skip_characters(text, head) - text), text);
        text = skip_characters(text, length - (width - 1 - head));
    }
    fputs(text, out);
}

static void write_line(Section *section, const Cell *row)
{
    int spaces = 0;
    for (size_t i = 0; i < section->table->column_count; i++) {
        if (!section->widths[i])
            continue;
        const char *text = cell_text(section, row, i);
        int padding = (int)(section->widths[i] - MINIMUM(text_width(text), section->widths[i]));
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

const char *column_unit_suffix(const Column *column)
{
    return column->kind == COLUMN_TIME || column->kind == COLUMN_MOMENT || column->kind == COLUMN_DURATION ? "_ns" : "";
}

static void write_labels(Labels labels, TableFormat format, FILE *out)
{
    if (format == TABLE_CSV) {
        SCOPED(buffer_release) Buffer text = {0};
        append_labels(&text, labels);
        return write_csv_field(out, buffer_text(&text));
    }
    json_write_labels(out, labels);
}

static void write_numbers(Labels numbers, TableFormat format, FILE *out)
{
    fputs(format == TABLE_JSON ? "[" : "", out);
    for (size_t i = 0; i < number_count(numbers); i++)
        fprintf(out, "%s%" PRId64, !i ? "" : format == TABLE_JSON ? ", " : " ", number_at(numbers, i));
    fputs(format == TABLE_JSON ? "]" : "", out);
}

static void write_cell(const Table *table, ColumnKind kind, const Cell *cell, TableFormat format, FILE *out)
{
    if (cell->state != CELL_SET)
        fputs(format == TABLE_JSON ? "null" : "", out);
    else if (kind == COLUMN_TEXT)
        (format == TABLE_JSON ? write_json_string : write_csv_field)(out, labels_of(table, cell).bytes);
    else if (kind == COLUMN_LABELS)
        write_labels(labels_of(table, cell), format, out);
    else if (kind == COLUMN_NUMBERS)
        write_numbers(labels_of(table, cell), format, out);
    else if (kind >= COLUMN_REAL)
        fprintf(out, "%.*g", cell->real >= 1e10 && cell->real < 1e15 ? 15 : 10, cell->real);
    else
        fprintf(out, "%" PRId64, cell->number);
}

void export_row_start(const Table *table, size_t row, TableFormat format, FILE *out)
{
    for (size_t i = 0; i < table->column_count; i++) {
        if (format == TABLE_JSON)
            fprintf(out, "%s\"%s%s\": ", i ? ", " : "{", table->columns[i].name,
                    column_unit_suffix(&table->columns[i]));
        else if (i)
            putc(',', out);
        write_cell(table, table->columns[i].kind, &table_row(table, row)[i], format, out);
    }
}

static void write_csv(const Table *table, FILE *out)
{
    for (size_t i = 0; i < table->column_count; i++)
        fprintf(out, "%s%s%c", table->columns[i].name, column_unit_suffix(&table->columns[i]),
                i + 1 < table->column_count ? ',' : '\n');
    for (size_t row = 0; row < table_row_count(table); row++) {
        export_row_start(table, row, TABLE_CSV, out);
        putc('\n', out);
    }
}

void export_json_row(const Table *table, size_t row, FILE *out)
{
    export_row_start(table, row, TABLE_JSON, out);
    putc('}', out);
}

void export_json_rows(const Table *table, const char *indent, FILE *out)
{
    putc('[', out);
    for (size_t row = 0; row < table_row_count(table); row++) {
        fprintf(out, "%s\n%s  ", row ? "," : "", indent);
        export_json_row(table, row, out);
    }
    if (table->cells.count)
        fprintf(out, "\n%s", indent);
    putc(']', out);
}

void export_table(const Table *table, TableFormat format, int32_t utc_offset_s, FILE *out)
{
    if (format == TABLE_TEXT)
        write_text(table, utc_offset_s, out);
    else if (format == TABLE_CSV)
        write_csv(table, out);
    else {
        export_json_rows(table, "", out);
        putc('\n', out);
    }
}

void export_json_report_start(const Report *report, FILE *out)
{
    fputs("{\n", out);
    json_write_range(out, report->range, report->collected_ns);
    json_write_missing(out, &report->quality);
    fputs(",\n  \"rows\": ", out);
}

void export_report(const Report *report, TableFormat format, int32_t utc_offset_s, FILE *out)
{
    if (format == TABLE_JSON) {
        export_json_report_start(report, out);
        export_json_rows(&report->table, "  ", out);
        fputs("\n}\n", out);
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
