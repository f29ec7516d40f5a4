/* report pmu: what the CPUs' counters have counted for each service, and for the machine as a whole. */
#include "query/counters.h"
#include "query/reports/report_parts.h"

typedef enum PmuFigure {
    CYCLES,
    INSTRUCTIONS,
    CACHE_REFERENCES,
    CACHE_MISSES,
    BRANCHES,
    BRANCH_MISSES,
    PAGE_FAULTS,
    CPU_SECONDS,
    COUNTED_SECONDS,
    FIGURE_COUNT,
} PmuFigure;

/* Events, and then counters. */
static const char *const figure_names[FIGURE_COUNT] = {"cycles",       "instructions",   "cache-references",
                                                       "cache-misses", "branches",       "branch-misses",
                                                       "page-faults",  COUNTER_PMU_CPUS, COUNTER_PMU_COUNTED};

static const Column service_columns[] = {
    {"cpu", .kind = COLUMN_DURATION},
    {"cycles", .kind = COLUMN_SCALED},
    {"instructions", .kind = COLUMN_SCALED},
    {"ipc", .kind = COLUMN_REAL},
    {"cache_miss_share", COLUMN_SHARE, "CACHE MISSES"},
    {"branch_miss_share", COLUMN_SHARE, "BRANCH MISSES"},
    {"page_faults", COLUMN_SCALED, "PAGE FAULTS"},
    {"counted_share", COLUMN_SHARE, "COUNTED"},
};

static const Column uncore_columns[] = {
    {LABEL_EVENT, .kind = COLUMN_TEXT}, {"per_s", COLUMN_SCALED, "A SECOND"}, {"bytes_per_s", COLUMN_BYTES, "BYTES/s"}};

typedef struct PmuRow {
    RowHead head;
    double totals[FIGURE_COUNT];
    bool has[FIGURE_COUNT];
} PmuRow;

static int add_to_row(ReportRows *rows, const StringArray *by, Counter counter, const PointSum *sum)
{
    const char *name =
        string_equal(counter.name, COUNTER_PMU_EVENTS) ? labels_get(counter.labels, LABEL_EVENT) : counter.name;
    PmuFigure figure = 0;
    while (figure < FIGURE_COUNT && !string_equal(figure_names[figure], name))
        figure++;
    if (figure == FIGURE_COUNT || !sum->duration_ns)
        return 0;
    rows_add_labels(rows, by, counter.labels);
    PmuRow *row = rows_find(rows);
    if (!row)
        return -ENOMEM;
    row->totals[figure] += sum->integral_ns / 1e9;
    row->has[figure] = true;
    row->head.rank = row->totals[CPU_SECONDS];
    return 0;
}

static void add_ratio(Table *table, const PmuRow *row, PmuFigure part, PmuFigure whole)
{
    table_real(table, row->has[part] && row->has[whole], row->totals[part] / row->totals[whole]);
}

static void add_total(Table *table, const PmuRow *row, PmuFigure figure)
{
    table_real(table, row->has[figure], __builtin_round(row->totals[figure]));
}

static int add_services(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
                        Error *error)
{
    SCOPED(counter_set_release) CounterSet set = {0};
    SCOPED(rows_release) ReportRows rows = {.size = sizeof(PmuRow)};
    int r = counters_read_sums(&request->selection, SOURCE_PMU, store, &set, report, error);
    if (r < 0)
        return r;
    for (uint32_t id = 0; id < set.sums.count; id++)
        if (add_to_row(&rows, by, counter_set_at(&set, id), &set.sums.items[id]) < 0)
            return error_memory(error);

    Table *table = &report->table;
    bool has_cycles = false;
    for (size_t i = 0, count = rows_choose(&rows, request->limit, report); i < count; i++) {
        const PmuRow *row = rows_at(&rows, i);
        has_cycles |= row->has[CYCLES];
        table_text(table, "service");
        report_add_label_cells(table, by, rows_labels(&rows, &row->head));
        table_number(table, true, (int64_t)MINIMUM(MAXIMUM(row->totals[CPU_SECONDS], 0) * 1e9, 9e18));
        add_total(table, row, CYCLES);
        add_total(table, row, INSTRUCTIONS);
        add_ratio(table, row, INSTRUCTIONS, CYCLES);
        add_ratio(table, row, CACHE_MISSES, CACHE_REFERENCES);
        add_ratio(table, row, BRANCH_MISSES, BRANCHES);
        add_total(table, row, PAGE_FAULTS);
        add_ratio(table, row, COUNTED_SECONDS, CPU_SECONDS);
        table_blanks(table, COUNT_OF(uncore_columns));
    }
    if (rows.keys.count && !has_cycles)
        report_add_note(report, "n/a was not counted: the machine shows no PMU, or none of its counters was free");
    return 0;
}

static int run(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report, Error *error)
{
    Table *table = &report->table;
    table->has_sections = true;
    table_add_columns(table, &(Column){"kind", COLUMN_TEXT, ""}, 1);
    report_add_label_columns(table, by);
    table_add_columns(table, service_columns, COUNT_OF(service_columns));
    table_add_columns(table, uncore_columns, COUNT_OF(uncore_columns));
    SCOPED(counter_set_release) CounterSet set = {0};
    int r = add_services(request, by, store, report, error);
    if (r < 0)
        return r;
    r = counters_read_beside(&request->selection, NULL, store, false, &set, error);
    if (r < 0)
        return r;
    for (uint32_t id = 0; id < set.sums.count; id++) {
        Counter counter = counter_set_at(&set, id);
        bool is_bytes = string_equal(counter.name, COUNTER_UNCORE_BYTES);
        if (!set.sums.items[id].duration_ns || (!is_bytes && !string_equal(counter.name, COUNTER_UNCORE)))
            continue;
        table_text(table, "uncore");
        table_blanks(table, by->count + COUNT_OF(service_columns));
        table_text(table, labels_get(counter.labels, LABEL_EVENT));
        table_blanks(table, is_bytes);
        table_real(table, true, point_sum_mean(&set.sums.items[id]).value);
        table_blanks(table, !is_bytes);
    }
    if (!table->cells.count)
        report_add_note(report,
                        "nothing was counted in this range; that takes the source pmu, and an import has only samples");
    return 0;
}

const ReportKind report_pmu = {.default_by = {LABEL_SERVICE}, .run = run};
