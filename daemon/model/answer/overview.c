#include "model/answer/overview.h"

#define MOST_MARKS 2000

void overview_release(Overview *overview)
{
    ARRAY_EACH(row, &overview->rows)
        for (OverviewLane lane = 0; lane < OVERVIEW_LANE_COUNT; lane++)
            free(row->amounts[lane]);
    array_release(&overview->rows);
    array_release(&overview->marks);
    trends_release(&overview->trends);
    quality_release(&overview->quality);
}

static const Measure lane_measures[OVERVIEW_LANE_COUNT] = {[OVERVIEW_CPU] = MEASURE_CPU,
                                                           [OVERVIEW_WAITING] = MEASURE_LOCK_WAIT,
                                                           [OVERVIEW_MEMORY] = MEASURE_SIZE,
                                                           [OVERVIEW_WAKEUPS] = MEASURE_WAKEUPS,
                                                           [OVERVIEW_GPU] = MEASURE_DEVICE_BUSY};

static bool is_in_lane(Measure measure, OverviewLane lane)
{
    return lane == OVERVIEW_WAITING ? measure_holds_up(measure) : measure == lane_measures[lane];
}

double overview_seconds(const Overview *overview, OverviewLane lane, size_t step)
{
    const TrendStep *item = &overview->trends.steps.items[step];
    return lane == OVERVIEW_MEMORY && !item->has_sizes ? 0 : item->seconds[measure_source(lane_measures[lane])];
}

static int add_trend(const Overview *overview, const Trend *trend, OverviewLane lane, OverviewRow *row)
{
    size_t count = overview->trends.steps.count;
    if (!row->amounts[lane])
        row->amounts[lane] = calloc(count, sizeof(double));
    if (!row->amounts[lane])
        return -ENOMEM;
    ARRAY_EACH(point, &trend->points) {
        row->amounts[lane][point->step] += point->amount;
        row->totals[lane] += point->amount;
    }
    for (size_t step = 0; lane == OVERVIEW_MEMORY && step < count; step++)
        if (overview->trends.steps.items[step].has_sizes)
            row->totals[lane] = row->amounts[lane][step];
    return 0;
}

static int add_row(Overview *overview, uint32_t subject, bool is_selected)
{
    if (ARRAY_PUSH(&overview->rows, (OverviewRow){.name = trends_name(&overview->trends, subject)}) < 0)
        return -ENOMEM;
    OverviewRow *row = &overview->rows.items[overview->rows.count - 1];
    bool has_any = false;
    for (Measure measure = 0; measure < MEASURE_COUNT; measure++) {
        const Trend *trend = trends_find(&overview->trends, subject, measure);
        if (!trend || (measure_is_of_service(measure) && !is_selected))
            continue;
        has_any |= measure_is_of_service(measure) || measure == MEASURE_DEVICE_BUSY;
        for (size_t i = 0; measure == MEASURE_GPU && i < trend->points.count; i++)
            row->gpu_ns += trend->points.items[i].amount;
        for (OverviewLane lane = 0; lane < OVERVIEW_LANE_COUNT; lane++)
            if (is_in_lane(measure, lane) && add_trend(overview, trend, lane, row) < 0)
                return -ENOMEM;
    }
    overview->rows.count -= !has_any;
    return 0;
}

static int heaviest_first(const void *left, const void *right)
{
    const OverviewRow *a = left, *b = right;
    return COMPARE(b->weight, a->weight) ?: strcmp(a->name, b->name);
}

static void weigh_rows(Overview *overview)
{
    for (OverviewLane lane = 0; lane < OVERVIEW_GPU; lane++) {
        double total = 0;
        ARRAY_EACH(row, &overview->rows)
            total += row->totals[lane];
        ARRAY_EACH(row, &overview->rows)
            row->weight += total > 0 ? row->totals[lane] / total * (lane == OVERVIEW_CPU ? 2 : 1) : 0;
    }
    ARRAY_SORT(&overview->rows, heaviest_first);
}

/* Of all the processes that start, only one that brings its service with it gets a mark. */
static int add_marks(Overview *overview, const Trend *trend, const char *kind)
{
    ARRAY_EACH(point, &trend->points) {
        bool is_routine =
            trend->measure == MEASURE_STARTS &&
            (point->step == 0 || trends_have_subject_in(&overview->trends, trend->subject, point->step - 1));
        uint64_t count = trend->measure == MEASURE_STARTS ? 1 : (uint64_t)MINIMUM(point->amount, 1e15f);
        if (!is_routine && overview->marks.count < MOST_MARKS &&
            ARRAY_PUSH(&overview->marks, (OverviewMark){kind, trend->subject, point->step, count}) < 0)
            return -ENOMEM;
    }
    return 0;
}

int overview_sum(Overview *overview, const bool *is_selected)
{
    static const struct {
        Measure measure;
        const char *kind;
    } marked[] = {{MEASURE_OOM_KILLS, "oom_kill"},
                  {MEASURE_CRASHES, "crash"},
                  {MEASURE_DEPLOYS, "deploy"},
                  {MEASURE_RESTARTS, "restart"},
                  {MEASURE_STARTS, "start"}};
    for (uint32_t subject = 0; subject < overview->trends.names.count; subject++)
        if (add_row(overview, subject, is_selected[subject]) < 0)
            return -ENOMEM;
    weigh_rows(overview);
    for (size_t i = 0; i < COUNT_OF(marked); i++)
        ARRAY_EACH(trend, &overview->trends.all)
            if (trend->measure == marked[i].measure && is_selected[trend->subject] &&
                add_marks(overview, trend, marked[i].kind) < 0)
                return -ENOMEM;
    return 0;
}
