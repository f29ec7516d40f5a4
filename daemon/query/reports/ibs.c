/* report ibs: the IBS metrics of each function or line, and what it seems to be bound by. */
#include <inttypes.h>

#include "model/ibs_metrics.h"
#include "query/reports/report_parts.h"

/* Past these, a cause counts. The verdict is the one that is furthest past its own. */
#define MEMORY_SHARE_OF_EXECUTION 0.3
#define MISPREDICTS_PER_OP 0.01
#define FETCH_MEAN_CYCLES 30

#define FEW_SAMPLES 30

#define LABEL_OF_LEAF "__leaf__"

typedef struct IbsRow {
    RowHead head;
    uint64_t sums[IBS_METRIC_COUNT], samples;
} IbsRow;

/* A count, or with `per` a mean. */
static const struct {
    Column column;
    IbsMetric metric, per;
} figures[] = {
    {{"ops", .kind = COLUMN_COUNT}, IBS_OPS, IBS_METRIC_COUNT},
    {{"tag_to_retire_cycles", COLUMN_REAL, "TAG-RET"}, IBS_TAG_TO_RETIRE, IBS_OPS},
    {{"completion_to_retire_cycles", COLUMN_REAL, "DONE-RET"}, IBS_COMPLETION_TO_RETIRE, IBS_OPS},
    {{"branches", COLUMN_COUNT, ""}, IBS_BRANCHES, IBS_METRIC_COUNT},
    {{"mispredicts", COLUMN_COUNT, "MISPRED"}, IBS_MISPREDICTS, IBS_METRIC_COUNT},
    {{"stores", COLUMN_COUNT, ""}, IBS_STORES, IBS_METRIC_COUNT},
    {{"loads", .kind = COLUMN_COUNT}, IBS_LOADS, IBS_METRIC_COUNT},
    {{"l1_loads", COLUMN_COUNT, "L1"}, IBS_L1_LOADS, IBS_METRIC_COUNT},
    {{"l2_loads", COLUMN_COUNT, "L2"}, IBS_L2_LOADS, IBS_METRIC_COUNT},
    {{"l3_loads", COLUMN_COUNT, "L3"}, IBS_L3_LOADS, IBS_METRIC_COUNT},
    {{"dram_loads", COLUMN_COUNT, "DRAM"}, IBS_DRAM_LOADS, IBS_METRIC_COUNT},
    {{"remote_loads", COLUMN_COUNT, "REMOTE"}, IBS_REMOTE_LOADS, IBS_METRIC_COUNT},
    {{"load_latency_cycles", COLUMN_REAL, "LOAD LAT"}, IBS_LOAD_LATENCY, IBS_LOAD_MISSES},
    {{"dtlb_misses", COLUMN_COUNT, "DTLB"}, IBS_DTLB_MISSES, IBS_METRIC_COUNT},
    {{"page_walks", COLUMN_COUNT, ""}, IBS_PAGE_WALKS, IBS_METRIC_COUNT},
    {{"fetches", .kind = COLUMN_COUNT}, IBS_FETCHES, IBS_METRIC_COUNT},
    {{"fetch_latency_cycles", COLUMN_REAL, "FETCH LAT"}, IBS_FETCH_LATENCY, IBS_FETCHES},
    {{"itlb_misses", COLUMN_COUNT, ""}, IBS_ITLB_MISSES, IBS_METRIC_COUNT},
};

static const Column last_columns[] = {{"fetch_miss_share", COLUMN_SHARE, "FETCH MISS"},
                                      {"verdict", .kind = COLUMN_TEXT},
                                      {"function", .kind = COLUMN_TEXT}};

static const char *verdict_of(const uint64_t *sums)
{
    uint64_t executing = sums[IBS_TAG_TO_RETIRE] - MINIMUM(sums[IBS_TAG_TO_RETIRE], sums[IBS_COMPLETION_TO_RETIRE]);
    double memory =
               share_of(sums[IBS_LOAD_LATENCY], MAXIMUM(executing, sums[IBS_LOAD_LATENCY])) / MEMORY_SHARE_OF_EXECUTION,
           branch = share_of(sums[IBS_MISPREDICTS], sums[IBS_OPS]) / MISPREDICTS_PER_OP,
           fetch = share_of(sums[IBS_FETCH_LATENCY], sums[IBS_FETCHES]) / FETCH_MEAN_CYCLES;
    double highest = MAXIMUM(memory, MAXIMUM(branch, fetch));
    if (highest < 1)
        return "none";
    if (highest == memory)
        return "memory";
    return highest == branch ? "branch" : "fetch";
}

/* Where a line is wanted and not known, the address stands in for it. */
static void describe_leaf(const Profile *profile, uint32_t stack, bool with_lines, Buffer *out)
{
    const ProfileLocation *location = profile_location(profile, profile_node(profile, stack)->step);
    profile_frame_text(profile, location, 0, with_lines, out);
    if (with_lines && !location->lines[0].line && location->offset != FRAME_NO_OFFSET)
        buffer_printf(out, " %s+0x%" PRIx32,
                      path_base(profile_string(profile, profile_file(profile, location->file)->path)),
                      location->offset);
}

static int add_samples(const Profile *profile, const StringArray *by, bool with_lines, ReportRows *rows)
{
    SCOPED(buffer_release) Buffer leaf = {0};
    ARRAY_EACH(sample, &profile->samples) {
        Labels labels = profile_labels(profile, sample->labels);
        const ProfileType *type = profile_type_find(labels_get(labels, LABEL_TYPE));
        if (!sample->stack || !type)
            continue;
        describe_leaf(profile, sample->stack, with_lines, &leaf);
        rows_add_labels(rows, by, labels);
        buffer_append(&rows->key, LABEL_OF_LEAF, sizeof LABEL_OF_LEAF);
        buffer_append(&rows->key, buffer_text(&leaf), leaf.size + 1);
        IbsRow *row = leaf.failed ? NULL : rows_find(rows);
        if (!row)
            return -ENOMEM;
        IbsMetric metric = (IbsMetric)(type - ibs_types);
        row->sums[metric] += sample->value;
        row->samples += metric == IBS_OPS || metric == IBS_FETCHES ? sample->samples : 0;
        row->head.rank = (double)(row->sums[IBS_OPS] + row->sums[IBS_FETCHES]);
    }
    return 0;
}

static void add_row(Table *table, const StringArray *by, Labels labels, const uint64_t *sums)
{
    report_add_label_cells(table, by, labels);
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        if (figures[i].per == IBS_METRIC_COUNT)
            table_number(table, true, (int64_t)sums[figures[i].metric]);
        else
            table_real(table, sums[figures[i].per], share_of(sums[figures[i].metric], sums[figures[i].per]));
    uint64_t judged = sums[IBS_FETCH_HITS] + sums[IBS_FETCH_MISSES];
    table_real(table, judged, share_of(sums[IBS_FETCH_MISSES], judged));
    table_text(table, verdict_of(sums));
    table_text(table, labels_get(labels, LABEL_OF_LEAF));
}

static int run(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report, Error *error)
{
    AUTO(profile_free) Profile *profile = NULL;
    SCOPED(rows_release) ReportRows rows = {.size = sizeof(IbsRow)};
    Query query = {.selection = request->selection,
                   .group_by = by->items,
                   .group_by_count = by->count,
                   .type = ibs_types,
                   .more_types = IBS_METRIC_COUNT - 1,
                   .detail = request->with_lines ? DETAIL_ADDRESSES : DETAIL_FUNCTIONS};
    int r = query_run(&query, store, &profile, error);
    if (r < 0)
        return r;
    if (add_samples(profile, by, request->with_lines, &rows) < 0)
        return error_memory(error);
    report->range = profile->range;
    report->collected_ns = profile->collected_ns;
    report->quality = EXCHANGE(profile->quality, (Quality){0});

    Table *table = &report->table;
    report_add_label_columns(table, by);
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        table_add_columns(table, &figures[i].column, 1);
    table_add_columns(table, last_columns, COUNT_OF(last_columns));
    bool has_few = false;
    for (size_t i = 0, count = rows_choose(&rows, request->limit, report); i < count; i++) {
        const IbsRow *row = rows_at(&rows, i);
        add_row(table, by, rows_labels(&rows, &row->head), row->sums);
        has_few |= row->samples < FEW_SAMPLES;
    }
    if (has_few)
        report_add_note(report,
                        "the means and the verdict of a row with fewer than %d ops and fetches are mostly chance",
                        FEW_SAMPLES);
    return 0;
}

const ReportKind report_ibs = {.takes_lines = true, .run = run};
