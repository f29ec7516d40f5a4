#include "import/text/task_tables.h"

#define IDLE "IDLE"

typedef struct ParsedRow {
    Word name;
    uint64_t time, percent;
    bool is_since_boot;
} ParsedRow;

typedef struct Picking {
    TaskTables *tables;
    bool is_open;     /* rows may join the last table */
    bool has_heading; /* that began with one, and so ends only with its closing line or the next heading */
    bool has_gap;     /* another line has come since its last row */
    bool has_lists;
} Picking;

void task_tables_release(TaskTables *tables)
{
    interner_release(&tables->names);
    array_release(&tables->rows);
    array_release(&tables->all);
}

static bool cut_percent(Word *line, uint64_t *ret)
{
    if (!word_cut_end(line, "%"))
        return false;
    Word number = word_take_last(line);
    *ret = 0;
    return word_is(number, "<1") || word_decimal(number, 1, ret);
}

/* "| name | time | 11%", or "name  time  11%" with two tabs before the share. A name may hold blanks. */
static bool parse_row(Word line, ParsedRow *ret)
{
    line = word_trim(line);
    ret->is_since_boot = !word_cut_start(&line, "|");
    if (!cut_percent(&line, &ret->percent))
        return false;
    Word before = line;
    bool is_apart = ret->is_since_boot ? word_last(line) == '\t' || word_cut_end(&before, "  ")
                                       : word_is(word_take_last(&line), "|");
    if (!is_apart || !word_number(word_take_last(&line), &ret->time) ||
        (!ret->is_since_boot && !word_is(word_take_last(&line), "|")))
        return false;
    ret->name = word_trim(line);
    return ret->name.size;
}

/* vTaskList's: a name, a state, and three or four numbers. */
static bool is_list_row(Word line)
{
    Word word;
    size_t numbers = 0;
    while (word = word_take_last(&line), word_is(word, "-1") || word_number(word, &(uint64_t){0}))
        numbers++;
    return (numbers == 3 || numbers == 4) && word.size == 1 && strchr("XRBSD", *word.at) && word_trim(line).size;
}

static bool is_heading(Word line)
{
    return word_find(line, "| Task | Run Time |") || word_find(line, "Getting real time stats");
}

Confidence task_tables_rate_line(Word line)
{
    return is_heading(line) || parse_row(line, &(ParsedRow){0}) || is_list_row(line) ? CONFIDENCE_LIKELY
                                                                                     : CONFIDENCE_NONE;
}

static uint32_t count_named(const TaskTables *tables, const TaskTable *table, uint32_t name)
{
    uint32_t count = 0;
    for (size_t i = table->first; i < table->first + table->count; i++)
        count += tables->rows.items[i].name == name;
    return count;
}

/*
 * Tasks may share a name, and other lines may come between rows. So a table without a heading ends where a name comes
 * again after another line, or where its first name does, which is mostly that of the task that prints.
 */
static bool begins_table(const Picking *picking, const ParsedRow *row, uint32_t name)
{
    const TaskTables *tables = picking->tables;
    const TaskTable *last = picking->is_open ? &tables->all.items[tables->all.count - 1] : NULL;
    if (!last || last->is_since_boot != row->is_since_boot)
        return true;
    uint32_t twins = picking->has_heading ? 0 : count_named(tables, last, name);
    return twins &&
           (picking->has_gap || (tables->rows.items[last->first].name == name && twins > word_is(row->name, IDLE)));
}

static int add_row(Import *import, Picking *picking, const ParsedRow *parsed, Error *error)
{
    TaskTables *tables = picking->tables;
    TaskRow row = {.time = parsed->time};
    if (interner_add(&tables->names, parsed->name.at, parsed->name.size, &row.name) < 0 ||
        (begins_table(picking, parsed, row.name) &&
         ARRAY_PUSH(&tables->all, (TaskTable){tables->rows.count, 0, parsed->is_since_boot,
                                              .logged_ns = import->lines.logged_ns}) < 0))
        return error_memory(error);
    TaskTable *table = &tables->all.items[tables->all.count - 1];
    if (table->count == TASK_TABLES_MAX_TASKS || tables->rows.count == TASK_TABLES_MAX_ROWS)
        return import_refuse_line(import, error, "a table has at most %d tasks, and a log %d rows",
                                  TASK_TABLES_MAX_TASKS, TASK_TABLES_MAX_ROWS);
    row.twin = count_named(tables, table, row.name);
    picking->is_open = true;
    picking->has_gap = false;
    table->count++;
    table->most_percent = MAXIMUM(table->most_percent, parsed->percent);
    table->sum_percent += MINIMUM(parsed->percent, 100);
    return ARRAY_PUSH(&tables->rows, row) < 0 ? error_memory(error) : 0;
}

/* Each share is rounded down. With two cores, those since boot add up to 200, and only the table before tells. */
static bool is_cut_off(const TaskTables *tables)
{
    const TaskTable *last = &tables->all.items[tables->all.count - 1];
    return last->sum_percent + last->count < 100 || (tables->all.count > 1 && last->count < last[-1].count &&
                                                     last->sum_percent + last->count < last[-1].sum_percent);
}

int task_tables_read(Import *import, TaskTables *tables, Error *error)
{
    Picking picking = {.tables = tables};
    int r = 0;
    for (Word line; r == 0 && import_next_line(import, &line);) {
        ParsedRow row;
        bool ends = word_find(line, "Real time stats obtained");
        if (parse_row(line, &row))
            r = add_row(import, &picking, &row, error);
        else if (ends || is_heading(line))
            picking = (Picking){tables, .has_heading = !ends, .has_lists = picking.has_lists};
        else {
            picking.has_gap |= !import->lines.is_unended;
            picking.has_lists |= is_list_row(line);
        }
    }
    if (r == 0 && picking.is_open && (picking.has_heading || !picking.has_gap) && is_cut_off(tables)) {
        tables->all.count--;
        import_note(import, "its last table is cut off, and is left out");
    }
    if (picking.has_lists)
        import_note(import, "the tables of vTaskList have no times, and are left out; vTaskGetRunTimeStats has them");
    return r;
}
