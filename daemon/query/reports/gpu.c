/* report gpu: the devices, the processes that use them, and the GPU time that the tracepoints have charged. */
#include "model/gpu_counters.h"
#include "query/counters.h"
#include "query/reports/report_parts.h"

typedef enum GpuFigure {
    BUSY,
    ASLEEP,
    MEMORY,
    MEMORY_TOTAL,
    FREQUENCY,
    WATTS,
    CELSIUS,
    READS,
    WRITES,
    CACHE_MISSES,
    CACHE_REQUESTS,
    FIGURE_COUNT,
} GpuFigure;

static const char *const counter_names[FIGURE_COUNT] = {
    COUNTER_GPU_BUSY,      COUNTER_GPU_ASLEEP,       COUNTER_GPU_MEMORY_USED,   COUNTER_GPU_MEMORY_TOTAL,
    COUNTER_GPU_FREQUENCY, COUNTER_GPU_POWER,        COUNTER_GPU_TEMPERATURE,   COUNTER_GPU_READ,
    COUNTER_GPU_WRITE,     COUNTER_GPU_CACHE_MISSES, COUNTER_GPU_CACHE_REQUESTS};

static const Column first_columns[] = {
    {"kind", COLUMN_TEXT, ""}, {LABEL_DEVICE, .kind = COLUMN_TEXT}, {LABEL_GPU, .kind = COLUMN_TEXT}};

/* In the order of the figures. */
static const Column device_columns[] = {
    {"busy", .kind = COLUMN_SHARE},
    {"asleep", .kind = COLUMN_SHARE},
    {"memory_bytes", COLUMN_BYTES, "MEMORY"},
    {"memory_total_bytes", COLUMN_BYTES, "OF"},
    {"frequency_hertz", COLUMN_SCALED, "HZ"},
    {"watts", .kind = COLUMN_REAL},
    {"celsius", COLUMN_REAL, "TEMP"},
    {"read_bytes_per_s", COLUMN_BYTES, "READ/s"},
    {"write_bytes_per_s", COLUMN_BYTES, "WRITTEN/s"},
    {"cache_miss_share", COLUMN_SHARE, "L2 MISSES"},
};

static const Column process_columns[] = {{"peak_memory_bytes", COLUMN_BYTES, "PEAK"},
                                         {LABEL_ENGINE, .kind = COLUMN_TEXT}};
static const Column traced_columns[] = {{"gpu_time", COLUMN_DURATION, "GPU TIME"},
                                        {"gpu_wait", COLUMN_DURATION, "WAITED"}};

typedef struct DeviceRow {
    RowHead head;
    PointSum sums[FIGURE_COUNT];
} DeviceRow;

typedef struct GpuUserRow {
    RowHead head;
    double busy_ns, byte_ns, peak_bytes;
    bool has_busy, has_memory;
    char engine[32];
} GpuUserRow;

typedef struct TracedRow {
    RowHead head;
    uint64_t spent_ns[COUNT_OF(traced_columns)];
} TracedRow;

static void begin_key(ReportRows *rows, Labels labels)
{
    labels_add(&rows->key, LABEL_DEVICE, labels_get(labels, LABEL_DEVICE));
    labels_add(&rows->key, LABEL_GPU, labels_get(labels, LABEL_GPU));
}

static void begin_row(Table *table, const char *kind, Labels labels)
{
    table_text(table, kind);
    table_text(table, labels_get(labels, LABEL_DEVICE));
    table_text(table, labels_get(labels, LABEL_GPU));
}

/* Memory is the card's own, the cache its L2, and the temperature that of its hottest sensor. */
static void add_to_device(DeviceRow *row, Counter counter, const PointSum *sum)
{
    const char *part = *labels_get(counter.labels, LABEL_REGION) ? labels_get(counter.labels, LABEL_REGION)
                                                                 : labels_get(counter.labels, LABEL_LEVEL);
    for (GpuFigure figure = 0; figure < FIGURE_COUNT; figure++) {
        PointSum *known = &row->sums[figure];
        if (string_equal(counter.name, counter_names[figure]) &&
            (!*part || string_equal(part, "vram") || string_equal(part, "l2")) &&
            (!known->duration_ns || point_sum_mean(sum).value > point_sum_mean(known).value))
            *known = *sum;
    }
}

static int add_devices(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Table *table,
                       Error *error)
{
    SCOPED(counter_set_release) CounterSet set = {0};
    SCOPED(rows_release) ReportRows rows = {.size = sizeof(DeviceRow)};
    int r = counters_read_beside(&request->selection, NULL, store, false, &set, error);
    if (r < 0)
        return r;
    for (uint32_t id = 0; id < set.sums.count; id++) {
        Counter counter = counter_set_at(&set, id);
        if (counter_source(counter.name) != SOURCE_GPU || !set.sums.items[id].duration_ns)
            continue;
        begin_key(&rows, counter.labels);
        DeviceRow *row = rows_find(&rows);
        if (!row)
            return error_memory(error);
        add_to_device(row, counter, &set.sums.items[id]);
    }
    for (size_t i = 0; i < rows.keys.count; i++) {
        const DeviceRow *row = rows_at(&rows, i);
        double means[FIGURE_COUNT];
        for (GpuFigure figure = 0; figure < FIGURE_COUNT; figure++)
            means[figure] =
                row->sums[figure].duration_ns ? point_sum_mean(&row->sums[figure]).value : __builtin_nan("");
        means[CACHE_MISSES] /= means[CACHE_REQUESTS];
        begin_row(table, "device", rows_labels(&rows, &row->head));
        table_blanks(table, by->count);
        for (size_t figure = 0; figure < COUNT_OF(device_columns); figure++)
            table_real(table, true, means[figure]);
        table_blanks(table, COUNT_OF(process_columns) + COUNT_OF(traced_columns));
    }
    return 0;
}

/* A process is as busy as its busiest engine. */
static int add_to_process(ReportRows *rows, ReportRows *engines, const StringArray *by, Counter counter,
                          const PointSum *sum)
{
    bool is_busy = string_equal(counter.name, COUNTER_GPU_PROCESS_BUSY);
    if (!sum->duration_ns || (!is_busy && !string_equal(counter.name, COUNTER_GPU_PROCESS_MEMORY)))
        return 0;
    const char *engine_name = labels_get(counter.labels, LABEL_ENGINE);
    begin_key(rows, counter.labels);
    rows_add_labels(rows, by, counter.labels);
    buffer_append(&engines->key, rows->key.bytes, rows->key.size);
    labels_add(&engines->key, LABEL_ENGINE, engine_name);
    GpuUserRow *row = rows_find(rows);
    RowHead *engine = rows_find(engines);
    if (!row || !engine)
        return -ENOMEM;
    if (!is_busy) {
        row->has_memory = true;
        row->byte_ns += sum->integral_ns;
        row->peak_bytes = MAXIMUM(row->peak_bytes, sum->most);
    } else {
        engine->rank += sum->integral_ns;
        if (engine->rank >= row->busy_ns) {
            row->has_busy = true;
            row->busy_ns = engine->rank;
            text_clean(engine_name, row->engine, sizeof row->engine);
        }
    }
    row->head.rank = row->busy_ns + row->peak_bytes / 1e15;
    return 0;
}

static int add_processes(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
                         Error *error)
{
    SCOPED(counter_set_release) CounterSet set = {0};
    SCOPED(rows_release) ReportRows rows = {.size = sizeof(GpuUserRow)}, engines = {.size = sizeof(RowHead)};
    int r = counters_read_sums(&request->selection, SOURCE_GPU, store, &set, report, error);
    if (r < 0)
        return r;
    for (uint32_t id = 0; id < set.sums.count; id++)
        if (add_to_process(&rows, &engines, by, counter_set_at(&set, id), &set.sums.items[id]) < 0)
            return error_memory(error);

    Table *table = &report->table;
    for (size_t i = 0, count = rows_choose(&rows, request->limit, report); i < count; i++) {
        const GpuUserRow *row = rows_at(&rows, i);
        begin_row(table, "process", rows_labels(&rows, &row->head));
        report_add_label_cells(table, by, rows_labels(&rows, &row->head));
        table_real(table, row->has_busy, row->busy_ns / (double)report->collected_ns);
        table_blanks(table, 1);
        table_real(table, row->has_memory, row->byte_ns / (double)report->collected_ns);
        table_blanks(table, COUNT_OF(device_columns) - MEMORY - 1);
        table_real(table, row->has_memory, row->peak_bytes);
        table_text(table, row->engine);
        table_blanks(table, COUNT_OF(traced_columns));
    }
    return 0;
}

static int add_traced(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
                      Error *error)
{
    const ProfileType *types[] = {&profile_type_gpu_time, &profile_type_gpu_wait};
    SCOPED(rows_release) ReportRows rows = {.size = sizeof(TracedRow)};
    bool has_any[COUNT_OF(types)] = {0};
    for (size_t kind = 0; kind < COUNT_OF(types); kind++) {
        AUTO(profile_free) Profile *profile = NULL;
        Query query = {.selection = request->selection,
                       .group_by = by->items,
                       .group_by_count = by->count,
                       .type = types[kind],
                       .drops_stacks = true};
        int r = query_run(&query, store, &profile, error);
        if (r < 0)
            return r;
        ARRAY_EACH(sample, &profile->samples) {
            rows_add_labels(&rows, by, profile_labels(profile, sample->labels));
            TracedRow *row = rows_find(&rows);
            if (!row)
                return error_memory(error);
            row->spent_ns[kind] += sample->value;
            row->head.rank += (double)sample->value;
            has_any[kind] = true;
        }
    }
    Table *table = &report->table;
    for (size_t i = 0, count = rows_choose(&rows, request->limit, report); i < count; i++) {
        const TracedRow *row = rows_at(&rows, i);
        table_text(table, "traced");
        table_blanks(table, 2);
        report_add_label_cells(table, by, rows_labels(&rows, &row->head));
        table_blanks(table, COUNT_OF(device_columns) + COUNT_OF(process_columns));
        for (size_t kind = 0; kind < COUNT_OF(types); kind++)
            table_number(table, has_any[kind], (int64_t)row->spent_ns[kind]);
    }
    return 0;
}

static int run(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report, Error *error)
{
    Table *table = &report->table;
    table->has_sections = true;
    table_add_columns(table, first_columns, COUNT_OF(first_columns));
    report_add_label_columns(table, by);
    table_add_columns(table, device_columns, COUNT_OF(device_columns));
    table_add_columns(table, process_columns, COUNT_OF(process_columns));
    table_add_columns(table, traced_columns, COUNT_OF(traced_columns));
    int r = add_devices(request, by, store, table, error);
    if (r < 0)
        return r;
    r = add_processes(request, by, store, report, error);
    if (r < 0)
        return r;
    r = add_traced(request, by, store, report, error);
    if (r < 0)
        return r;

    if (!table->cells.count)
        report_add_note(report,
                        "no GPU was measured in this range; profctl status shows which were found, and what they lack");
    return 0;
}

const ReportKind report_gpu = {.default_by = {LABEL_PID, "comm"}, .run = run};
