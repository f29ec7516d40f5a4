/* report pressure: the share of the time that the machine and each service were held up, and what the devices moved. */
#include "query/counters.h"
#include "query/reports/report_parts.h"

typedef enum Section {
    OF_MACHINE = 1 << 0,
    OF_SERVICE = 1 << 1,
    OF_DISK = 1 << 2,
    OF_NETWORK = 1 << 3,
} Section;

static const struct {
    const char *counter;
    unsigned sections;
    Column column;
} figures[] = {
    {COUNTER_PRESSURE_CPU, OF_MACHINE | OF_SERVICE, {"cpu_share", COLUMN_SHARE, "CPU"}},
    {COUNTER_PRESSURE_MEMORY, OF_MACHINE | OF_SERVICE, {"memory_share", COLUMN_SHARE, "MEMORY"}},
    {COUNTER_PRESSURE_MEMORY_FULL, OF_MACHINE | OF_SERVICE, {"memory_full_share", COLUMN_SHARE, "MEMORY FULL"}},
    {COUNTER_PRESSURE_IO, OF_MACHINE | OF_SERVICE, {"io_share", COLUMN_SHARE, "I/O"}},
    {COUNTER_PRESSURE_IO_FULL, OF_MACHINE | OF_SERVICE, {"io_full_share", COLUMN_SHARE, "I/O FULL"}},
    {COUNTER_CPU_STEAL, OF_MACHINE, {"steal_share", COLUMN_SHARE, "STEAL"}},
    {COUNTER_CPU_THROTTLED, OF_SERVICE, {"throttled_share", COLUMN_SHARE, "THROTTLED"}},
    {COUNTER_IO_READ, OF_SERVICE, {"io_read_bytes_per_s", COLUMN_BYTES, "READ/s"}},
    {COUNTER_IO_WRITTEN, OF_SERVICE, {"io_written_bytes_per_s", COLUMN_BYTES, "WRITTEN/s"}},
    {COUNTER_DISK_BUSY, OF_DISK, {"busy_share", COLUMN_SHARE, "BUSY"}},
    {COUNTER_DISK_READ, OF_DISK, {"read_bytes_per_s", COLUMN_BYTES, "READ/s"}},
    {COUNTER_DISK_WRITTEN, OF_DISK, {"written_bytes_per_s", COLUMN_BYTES, "WRITTEN/s"}},
    {COUNTER_NETWORK_RECEIVED, OF_NETWORK, {"received_bytes_per_s", COLUMN_BYTES, "RECEIVED/s"}},
    {COUNTER_NETWORK_SENT, OF_NETWORK, {"sent_bytes_per_s", COLUMN_BYTES, "SENT/s"}},
};

#define FIGURE_COUNT COUNT_OF(figures)

typedef struct PressureRow {
    RowHead head;
    double values[FIGURE_COUNT];
    bool is_known[FIGURE_COUNT];
} PressureRow;

typedef struct PressureTable {
    const StringArray *by;
    size_t limit;
    Report *report;
} PressureTable;

static Section section_of(size_t figure, Labels labels)
{
    if (figures[figure].sections & (OF_DISK | OF_NETWORK))
        return figures[figure].sections;
    return *labels_get(labels, LABEL_SERVICE) ? OF_SERVICE : OF_MACHINE;
}

/* A service has no points while nothing holds it up. Where it has several cgroups, a share is that of the worst. */
static int add_counter(const PressureTable *table, Section section, Counter counter, const PointSum *sum,
                       ReportRows *rows)
{
    size_t figure = 0;
    while (figure < FIGURE_COUNT && !string_equal(figures[figure].counter, counter.name))
        figure++;
    if (figure == FIGURE_COUNT || !sum->duration_ns || section_of(figure, counter.labels) != section)
        return 0;
    if (section == OF_SERVICE)
        rows_add_labels(rows, table->by, counter.labels);
    labels_add(&rows->key, LABEL_DEVICE, labels_get(counter.labels, LABEL_DEVICE));
    PressureRow *row = rows_find(rows);
    if (!row)
        return -ENOMEM;

    int64_t length_ns =
        section == OF_SERVICE ? MAXIMUM(table->report->collected_ns, sum->duration_ns) : sum->duration_ns;
    double value = sum->integral_ns / (double)length_ns;
    bool is_share = figures[figure].column.kind == COLUMN_SHARE;
    row->values[figure] = is_share ? MAXIMUM(row->values[figure], value) : row->values[figure] + value;
    row->is_known[figure] = true;
    if (is_share || section == OF_NETWORK)
        row->head.rank = MAXIMUM(row->head.rank, value);
    return 0;
}

static int add_section(const PressureTable *table, const CounterSet *set, Section section, const char *kind)
{
    SCOPED(rows_release) ReportRows rows = {.size = sizeof(PressureRow)};
    for (uint32_t id = 0; id < set->sums.count; id++)
        if (add_counter(table, section, counter_set_at(set, id), &set->sums.items[id], &rows) < 0)
            return -ENOMEM;

    Table *cells = &table->report->table;
    for (size_t i = 0, count = rows_choose(&rows, table->limit, table->report); i < count; i++) {
        const PressureRow *row = rows_at(&rows, i);
        Labels labels = rows_labels(&rows, &row->head);
        table_text(cells, kind);
        if (section == OF_SERVICE)
            report_add_label_cells(cells, table->by, labels);
        else
            table_blanks(cells, table->by->count);
        if (section & (OF_DISK | OF_NETWORK))
            table_text(cells, labels_get(labels, LABEL_DEVICE));
        else
            table_blanks(cells, 1);
        for (size_t figure = 0; figure < FIGURE_COUNT; figure++)
            if (figures[figure].sections & section)
                table_real(cells, row->is_known[figure], row->values[figure]);
            else
                table_blanks(cells, 1);
    }
    return 0;
}

static int run(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report, Error *error)
{
    SCOPED(counter_set_release) CounterSet selected = {0}, all = {0};
    int r = counters_read_sums(&request->selection, SOURCE_PRESSURE, store, &selected, report, error);
    if (r < 0)
        return r;
    r = counters_read_beside(&request->selection, NULL, store, false, &all, error);
    if (r < 0)
        return r;

    Table *cells = &report->table;
    cells->has_sections = true;
    table_add_columns(cells, &(Column){"kind", COLUMN_TEXT, ""}, 1);
    report_add_label_columns(cells, by);
    table_add_columns(cells, &(Column){LABEL_DEVICE, .kind = COLUMN_TEXT}, 1);
    for (size_t figure = 0; figure < FIGURE_COUNT; figure++)
        table_add_columns(cells, &figures[figure].column, 1);
    PressureTable table = {by, request->limit, report};
    if (add_section(&table, &all, OF_MACHINE, "machine") < 0 ||
        add_section(&table, &selected, OF_SERVICE, "service") < 0 || add_section(&table, &all, OF_DISK, "disk") < 0 ||
        add_section(&table, &all, OF_NETWORK, "network") < 0)
        return error_memory(error);
    return 0;
}

const ReportKind report_pressure = {.default_by = {LABEL_SERVICE}, .run = run};
