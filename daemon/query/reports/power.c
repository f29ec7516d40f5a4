/* report power: each process's energy impact, from its run time and its idle wakeups, beside what the sensors measured.
 */
#include "base/clock.h"
#include "query/reports/activity.h"
#include "query/reports/report_parts.h"

static double impact_of(const ThreadActivity *activity, const ActivityGroup *group)
{
    double wakeup_cost_s = (double)activity->request->wakeup_cost_ns / NS_PER_S;
    return 100 *
           (activity_cpus(group) + wakeup_cost_s * rate_per_second(group->idle_wakeups, group->wakeups_collected_ns));
}

static void add_impact(ThreadActivity *activity, const ActivityGroup *group)
{
    table_real(&activity->report->table, group->run_collected_ns && group->wakeups_collected_ns,
               impact_of(activity, group));
    table_real(&activity->report->table, group->run_collected_ns, activity_cpus(group));
    activity_add_wakeup_rate(activity, group, group->idle_wakeups);
    activity_add_wakeup_rate(activity, group, group->wakeups);
}

static void add_measurements(ThreadActivity *activity)
{
    CounterFigures packages = activity_counter(activity, COUNTER_RAPL, "domain", "package"),
                   batteries = activity_counter(activity, COUNTER_BATTERY, NULL, NULL),
                   heat = activity_counter(activity, COUNTER_TEMPERATURE, NULL, NULL),
                   events = activity_counter(activity, COUNTER_THROTTLE_EVENTS, NULL, NULL),
                   throttled = activity_counter(activity, COUNTER_THROTTLED, NULL, NULL);
    table_real(&activity->report->table, packages.count, packages.sum);
    table_real(&activity->report->table, batteries.count, activity->battery_watts);
    table_real(&activity->report->table, heat.count, heat.highest);
    table_real(&activity->report->table, events.count, events.sum);
    table_real(&activity->report->table, throttled.count, throttled.highest_mean);
    if (activity->all.run_collected_ns &&
        (!packages.count || !batteries.count || !heat.count || !events.count || !throttled.count))
        report_add_note(
            activity->report,
            "n/a was not measured: the machine has no such sensor, ran on mains, or had the source power off");
}

static void fill_table(ThreadActivity *activity)
{
    static const Column figures[] = {
        {"impact", .kind = COLUMN_REAL},
        {"cpus", COLUMN_SHARE, "CPU"},
        {"idle_per_s", COLUMN_REAL, "IDLE WAKEUPS/s"},
        {"wakeups_per_s", COLUMN_REAL, "WAKEUPS/s"},
    };
    static const Column measurements[] = {
        {"package_watts", COLUMN_REAL, "PACKAGE W"},    {"battery_watts", COLUMN_REAL, "BATTERY W"},
        {"max_celsius", COLUMN_REAL, "MAX TEMP"},       {"throttle_events_per_s", COLUMN_REAL, "THROTTLES/s"},
        {"throttled_share", COLUMN_SHARE, "THROTTLED"},
    };
    Table *table = &activity->report->table;
    table->has_sections = true;
    table_add_columns(table, &(Column){"kind", COLUMN_TEXT, ""}, 1);
    report_add_label_columns(table, activity->by);
    table_add_columns(table, figures, COUNT_OF(figures));
    table_add_columns(table, measurements, COUNT_OF(measurements));
    ARRAY_EACH(group, &activity->groups)
        group->rank = impact_of(activity, group);
    activity_choose_groups(activity);

    table_text(table, "total");
    activity_add_cells(activity, NULL, table);
    add_impact(activity, &activity->all);
    add_measurements(activity);
    ARRAY_EACH(group, &activity->groups) {
        table_text(table, "process");
        activity_add_cells(activity, group, table);
        add_impact(activity, group);
        table_blanks(table, COUNT_OF(measurements));
    }
    activity_note_own_wakeups(activity);
}

static int run(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report, Error *error)
{
    SCOPED(activity_release) ThreadActivity activity = {.request = request, .by = by, .report = report};
    int r = activity_read(&activity, ABOUT_BOTH, store, error);
    if (r < 0)
        return r;
    fill_table(&activity);
    return 0;
}

const ReportKind report_power = {.default_by = {LABEL_PID, "comm"}, .run = run};
