#include "query/processes.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "query/select/coverage.h"
#include "query/select/series_iterator.h"

typedef struct ProcessScan {
    ProcessSet *set;
    Coverage coverage;
    Quality *quality;
} ProcessScan;

static void scan_release(ProcessScan *scan)
{
    coverage_release(&scan->coverage);
}

void process_set_release(ProcessSet *set)
{
    interner_release(&set->label_sets);
    array_release(&set->rows);
}

/* A SeriesSelect, whose key is a label set. The selector comes later, since a start has to meet its end first. */
static int select_series(void *context, StoredSeries *series, uint32_t *ret_key, Error *error)
{
    ProcessScan *scan = context;
    if (!string_equal(series->type, profile_type_process.name))
        return 0;
    if (interner_add(&scan->set->label_sets, buffer_text(&series->labels), series->labels.size, ret_key) < 0)
        return error_memory(error);
    return 1;
}

static int gather_segment(void *context, const SelectedSegment *segment, Error *error)
{
    ProcessScan *scan = context;
    SCOPED(array_release) ProcessRows rows = {0};
    SCOPED(series_iterator_release) SeriesIterator iterator = series_iterator(segment->database, select_series, scan);
    ARRAY_EACH(window, &segment->windows) {
        int r;
        series_iterator_start(&iterator, window, RECORDS_OF_TRACKS);
        while ((r = series_iterator_next(&iterator, error)) > 0)
            process_chunk_read(segment->database, &iterator.track_chunk, iterator.key, &rows);
        if (r < 0)
            return r;
    }
    if (coverage_add(&scan->coverage, segment, scan->quality) < 0)
        return error_memory(error);
    if (!segment->database->failure && ARRAY_APPEND(&scan->set->rows, &rows) < 0)
        return error_memory(error);
    return 0;
}

/* The times of one start differ a little where they were stored with different windows. */
#define SAME_START_NS (200 * NS_PER_MS)

static int by_pid_and_time(const void *left, const void *right)
{
    const ProcessRow *a = left, *b = right;
    return COMPARE(a->pid, b->pid) ?: COMPARE(a->end_ns, b->end_ns) ?: COMPARE(a->kind, b->kind);
}

/* For rows that stand for several: the labels that a start has in common with its end. */
static int find_command(const ProcessSet *set, const ProcessRow *row, Interner *commands, uint32_t *ret_id)
{
    Labels labels = process_set_labels(set, row);
    SCOPED(buffer_release) Buffer key = {0};
    buffer_printf(&key, "%s\n%s\n%s", labels_get(labels, LABEL_SERVICE), labels_get(labels, LABEL_COMMAND),
                  labels_get(labels, LABEL_RECORDING));
    return key.failed ? -ENOMEM : interner_add(commands, key.bytes, key.size, ret_id);
}

static bool is_end_of(const ProcessRow *start, const ProcessRow *end)
{
    return start->kind == PROCESS_ROW_START && end->kind == PROCESS_ROW_END && start->count == 1 && end->count == 1 &&
           start->pid == end->pid && llabs(start->start_ns - end->start_ns) < SAME_START_NS;
}

/* Takes each start that has ended out of its row's count. Where rows have been merged, only their counts can tell. */
static int cancel_starts(ProcessSet *set, int64_t since_ns)
{
    SCOPED(interner_release) Interner commands = {0};
    SCOPED(array_release) ARRAY(uint64_t) unmet = {0};
    uint32_t id;
    ARRAY_SORT(&set->rows, by_pid_and_time);
    ARRAY_EACH(row, &set->rows) {
        if (row > set->rows.items && is_end_of(row - 1, row))
            row[-1].count = 0;
        else if (row->kind == PROCESS_ROW_END && (row->count > 1 || row->start_ns >= since_ns)) {
            if (find_command(set, row, &commands, &id) < 0 || ARRAY_EXTEND(&unmet, id + 1) < 0)
                return -ENOMEM;
            unmet.items[id] += row->count;
        }
    }
    ARRAY_EACH(row, &set->rows) {
        if (row->kind != PROCESS_ROW_START || !row->count || !unmet.count)
            continue;
        if (find_command(set, row, &commands, &id) < 0 || ARRAY_EXTEND(&unmet, id + 1) < 0)
            return -ENOMEM;
        uint64_t ended = MINIMUM(row->count, unmet.items[id]);
        row->count -= ended;
        unmet.items[id] -= ended;
    }
    return 0;
}

static int keep_selected(ProcessSet *set, const Selector *selector, Error *error)
{
    SCOPED(buffer_release) Buffer labels = {0};
    size_t kept = 0;
    ARRAY_EACH(row, &set->rows) {
        Labels own = process_set_labels(set, row);
        char pid[16];
        snprintf(pid, sizeof pid, "%" PRIu32, row->pid);
        buffer_clear(&labels);
        buffer_append(&labels, own.bytes, own.size);
        labels_add(&labels, LABEL_PID, pid);
        int r = labels.failed ? error_memory(error) : selector_matches(selector, labels_in(&labels), NULL, error);
        if (r < 0)
            return r;
        if (r > 0 && row->count)
            set->rows.items[kept++] = *row;
    }
    set->rows.count = kept;
    return 0;
}

int processes_read(const SelectionRequest *request, PreopenedStore *store, ProcessSet *set, Report *report,
                   Error *error)
{
    SCOPED(selection_release) Selection selection = {0};
    SCOPED(scan_release)
    ProcessScan scan = {set, .coverage = {&selection, .needed = SOURCE_BIT(SOURCE_PROCESSES)},
                        .quality = &report->quality};
    int r = selection_make(request, store, false, &selection, error);
    if (r < 0)
        return r;
    if (selection.selector.types.count)
        return error_set(error, -EINVAL, "processes have no types; write only the labels, as in '{comm=\"%.80s\"}'",
                         selection.selector.types.items[0]);
    r = selection_each_segment(&selection, store, gather_segment, &scan, &report->quality, error);
    if (r < 0)
        return r;
    if (coverage_finish(&scan.coverage, request->now_ns, &report->quality) < 0 ||
        cancel_starts(set, scan.coverage.range.start_ns) < 0)
        return error_memory(error);
    report->range = scan.coverage.range;
    report->collected_ns = scan.coverage.collected_ns;
    return keep_selected(set, &selection.selector, error);
}

/* What tells two rows of ps apart. */
static const char *const row_labels[] = {"comm",     LABEL_COMMAND, LABEL_EXECUTABLE, LABEL_PARENT,   LABEL_SERVICE,
                                         LABEL_EXIT, LABEL_EVENT,   LABEL_LIMIT,      LABEL_RECORDING};

static int merge_repeats(const ProcessSet *set, ProcessSet *merged)
{
    SCOPED(buffer_release) Buffer key = {0};
    ARRAY_EACH(row, &set->rows) {
        uint32_t id;
        buffer_clear(&key);
        for (size_t i = 0; i < COUNT_OF(row_labels); i++)
            labels_add(&key, row_labels[i], labels_get(process_set_labels(set, row), row_labels[i]));
        if (key.failed || interner_add(&merged->label_sets, buffer_text(&key), key.size, &id) < 0 ||
            ARRAY_EXTEND(&merged->rows, id + 1) < 0)
            return -ENOMEM;
        process_row_merge(&merged->rows.items[id], row);
        merged->rows.items[id].key = id;
    }
    return 0;
}

/* Which rows a limit leaves: OOM kills, then other failures, then events, and among equals those that used most CPU. */
static int rank_of(const ProcessSet *set, const ProcessRow *row)
{
    Labels labels = process_set_labels(set, row);
    if (string_equal(labels_get(labels, LABEL_EXIT), EXIT_OOM))
        return 3;
    return exit_is_failure(labels_get(labels, LABEL_EXIT)) ? 2 : *labels_get(labels, LABEL_EVENT) != '\0';
}

static int by_rank(const void *left, const void *right, void *context)
{
    const ProcessRow *a = left, *b = right;
    return COMPARE(rank_of(context, b), rank_of(context, a)) ?: COMPARE(b->cpu_ns, a->cpu_ns) ?: COMPARE(a->key, b->key);
}

static int by_start(const void *left, const void *right)
{
    const ProcessRow *a = left, *b = right;
    return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->key, b->key);
}

static const Column columns[] = {
    {"start", .kind = COLUMN_TIME},
    {"end", COLUMN_TIME, ""},
    {"duration", .kind = COLUMN_DURATION},
    {"count", .kind = COLUMN_COUNT},
    {LABEL_PID, .kind = COLUMN_COUNT},
    {LABEL_SERVICE, .kind = COLUMN_TEXT},
    {LABEL_PARENT, .kind = COLUMN_TEXT},
    {"cpu", .kind = COLUMN_DURATION},
    {"peak_bytes", COLUMN_BYTES, "PEAK"},
    {LABEL_EXIT, .kind = COLUMN_TEXT},
    {LABEL_EVENT, .kind = COLUMN_TEXT},
    {LABEL_COMMAND, .kind = COLUMN_TEXT},
    {"comm", COLUMN_TEXT, ""},
    {LABEL_EXECUTABLE, COLUMN_TEXT, ""},
    {LABEL_LIMIT, COLUMN_TEXT, ""},
};

void processes_note_oom_kill(Report *report, Labels victim)
{
    report_add_note(report, "%s: %s was killed for want of memory, at the limit of %s",
                    labels_get(victim, LABEL_SERVICE), labels_get(victim, "comm"), labels_get(victim, LABEL_LIMIT));
}

static void add_row(const ProcessSet *set, const ProcessRow *row, Report *report)
{
    Table *table = &report->table;
    Labels labels = process_set_labels(set, row);
    bool has_ended = row->kind != PROCESS_ROW_START;
    table_number(table, true, row->start_ns);
    if (has_ended) {
        table_number(table, true, row->end_ns);
        table_number(table, true, row->end_ns - row->start_ns);
    } else
        table_blanks(table, 2);
    table_number(table, true, (int64_t)row->count);
    table_number(table, true, row->pid);
    table_text(table, labels_get(labels, LABEL_SERVICE));
    table_text(table, labels_get(labels, LABEL_PARENT));
    if (has_ended) {
        table_number(table, !string_equal(labels_get(labels, LABEL_EXIT), EXIT_UNKNOWN), (int64_t)row->cpu_ns);
        table_real(table, row->peak_bytes, (double)row->peak_bytes);
    } else
        table_blanks(table, 2);
    const char *const texts[] = {LABEL_EXIT, LABEL_EVENT, LABEL_COMMAND, "comm", LABEL_EXECUTABLE, LABEL_LIMIT};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        table_text(table, labels_get(labels, texts[i]));
    if (*labels_get(labels, LABEL_LIMIT))
        processes_note_oom_kill(report, labels);
}

int processes_run(const SelectionRequest *request, size_t limit, PreopenedStore *store, Report *report, Error *error)
{
    SCOPED(process_set_release) ProcessSet set = {0}, merged = {0};
    int r = processes_read(request, store, &set, report, error);
    if (r < 0)
        return r;
    if (merge_repeats(&set, &merged) < 0)
        return error_memory(error);

    ProcessRows *rows = &merged.rows;
    if (rows->count)
        qsort_r(rows->items, rows->count, sizeof *rows->items, by_rank, &merged);
    rows->count = report_limit(report, rows->count, limit);
    ARRAY_SORT(rows, by_start);
    report->title = "processes";
    table_add_columns(&report->table, columns, COUNT_OF(columns));
    ARRAY_EACH(row, rows)
        add_row(&merged, row, report);
    if (!rows->count && report->collected_ns)
        report_add_note(report, "no such process began or ended in this range; widen it with --since");
    return report->table.failed ? error_memory(error) : 0;
}
