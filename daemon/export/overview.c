#include "export/overview.h"

#include "export/json_members.h"

/* The page has colours for this many services, and stacks the others as one. */
#define NAMED_SERVICES 9
#define MOST_SERVICES 2000
#define TREND_BARS 24
#define DIGITS 7

static const char *const lane_names[OVERVIEW_LANE_COUNT] = {"cpu", "waiting", "memory", "wakeups", "gpu"};

static bool is_device(const OverviewRow *row)
{
    return row->amounts[OVERVIEW_GPU];
}

static void put_steps(JsonWriter *json, const Overview *overview)
{
    json_begin_array(json, "starts_ns", &json_compact);
    ARRAY_EACH(step, &overview->trends.steps)
        json_put_signed(json, NULL, step->range.start_ns);
    json_end(json);
    json_begin_array(json, "ends_ns", &json_compact);
    ARRAY_EACH(step, &overview->trends.steps)
        json_put_signed(json, NULL, step->range.end_ns);
    json_end(json);
}

/* The sum of some rows. Without a name, they are the other services. */
static void put_line(JsonWriter *json, const Overview *overview, OverviewLane lane, size_t first, size_t end,
                     const char *name)
{
    json_begin_object(json, NULL, &json_compact);
    json_put_text(json, "name", name);
    json_begin_array(json, "amounts", &json_compact);
    for (size_t step = 0; step < overview->trends.steps.count; step++) {
        double sum = 0;
        for (const OverviewRow *row = overview->rows.items + first; row < overview->rows.items + end; row++)
            sum += row->amounts[lane] ? row->amounts[lane][step] : 0;
        json_put_real(json, NULL, sum, DIGITS);
    }
    json_end(json);
    json_end(json);
}

static void put_lane(JsonWriter *json, const Overview *overview, OverviewLane lane)
{
    size_t count = overview->rows.count, named = lane == OVERVIEW_GPU ? count : MINIMUM(count, NAMED_SERVICES);
    json_begin_object(json, lane_names[lane], &json_compact);
    json_begin_array(json, "seconds", &json_compact);
    for (size_t step = 0; step < overview->trends.steps.count; step++)
        json_put_real(json, NULL, overview_seconds(overview, lane, step), DIGITS);
    json_end(json);

    json_begin_array(json, "lines", &json_compact);
    for (size_t i = 0; i < named; i++)
        if (overview->rows.items[i].amounts[lane])
            put_line(json, overview, lane, i, i + 1, overview->rows.items[i].name);
    if (named < count)
        put_line(json, overview, lane, named, count, "");
    json_end(json);
    json_end(json);
}

/* A few rates, for a small chart. */
static void put_trend(JsonWriter *json, const Overview *overview, const OverviewRow *row, OverviewLane lane)
{
    size_t count = row->amounts[lane] ? overview->trends.steps.count : 0, bars = MINIMUM(count, TREND_BARS);
    json_begin_array(json, lane_names[lane], &json_compact);
    for (size_t bar = 0; bar < bars; bar++) {
        double amount = 0, seconds = 0;
        for (size_t step = bar * count / bars; step < (bar + 1) * count / bars; step++) {
            double length = overview_seconds(overview, lane, step);
            amount += row->amounts[lane][step] * (lane == OVERVIEW_MEMORY ? length : 1);
            seconds += length;
        }
        json_put_real(json, NULL, seconds > 0 ? amount / seconds : 0, 3);
    }
    json_end(json);
}

static void put_service(JsonWriter *json, const Overview *overview, const OverviewRow *row)
{
    json_begin_object(json, NULL, &json_compact);
    json_put_text(json, "name", row->name);
    json_begin_object(json, "totals", &json_compact);
    for (OverviewLane lane = 0; lane < OVERVIEW_GPU; lane++)
        json_put_real(json, lane_names[lane], row->totals[lane], DIGITS);
    json_put_real(json, lane_names[OVERVIEW_GPU], row->gpu_ns, DIGITS);
    json_end(json);
    json_begin_object(json, "trends", &json_compact);
    for (OverviewLane lane = 0; lane < OVERVIEW_GPU; lane++)
        put_trend(json, overview, row, lane);
    json_end(json);
    json_end(json);
}

static void put_marks(JsonWriter *json, const Overview *overview)
{
    json_begin_array(json, "marks", &json_compact);
    ARRAY_EACH(mark, &overview->marks) {
        json_begin_object(json, NULL, &json_compact);
        json_put_text(json, "kind", mark->kind);
        json_put_text(json, "name", trends_name(&overview->trends, mark->subject));
        json_put_unsigned(json, "step", mark->step);
        json_put_unsigned(json, "count", mark->count);
        json_end(json);
    }
    json_end(json);
}

void export_overview(const Overview *overview, FILE *out)
{
    JsonWriter json = {.out = out};
    json_begin_object(&json, NULL, &json_lines);
    json_put_missing(&json, &overview->quality);
    put_steps(&json, overview);
    json_begin_object(&json, "lanes", &json_compact);
    for (OverviewLane lane = 0; lane < OVERVIEW_LANE_COUNT; lane++)
        put_lane(&json, overview, lane);
    json_end(&json);

    size_t count = 0;
    json_begin_array(&json, "services", &json_inner_lines);
    ARRAY_EACH(row, &overview->rows)
        if (!is_device(row) && count++ < MOST_SERVICES)
            put_service(&json, overview, row);
    json_end(&json);
    json_put_unsigned(&json, "service_count", count);
    put_marks(&json, overview);
    json_finish(&json);
}
