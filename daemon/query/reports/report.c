#include "query/reports/report.h"

#include "base/clock.h"
#include "query/reports/activity.h"
#include "query/reports/report_parts.h"

typedef struct ReportBuilder {
    const ReportRequest *request;
    ThreadActivity activity;
    Table *table;
    Quality *quality;
} ReportBuilder;

static void making_release(ReportBuilder *making)
{
    activity_release(&making->activity);
}

#define NOTE(making, ...) ((making)->table->failed |= quality_add_note((making)->quality, __VA_ARGS__) < 0)

static const Column kind_column = {"kind", COLUMN_TEXT, ""};

/* Sorts the groups, and keeps those that have a rank, as far as the limit allows. */
static void choose_groups(ReportBuilder *making)
{
    ThreadActivity *activity = &making->activity;
    activity_sort(activity);
    while (activity->groups.count && activity->groups.items[activity->groups.count - 1].rank <= 0)
        activity->groups.count--;
    size_t limit = making->request->limit;
    if (limit && activity->groups.count > limit) {
        size_t more = EXCHANGE(activity->groups.count, limit) - limit;
        NOTE(making, "%zu more row%s left out; --limit shows more", more, more > 1 ? "s are" : " is");
    }
}

static double per_second(uint64_t count, int64_t collected_ns)
{
    return collected_ns ? (double)count * NS_PER_S / (double)collected_ns : 0;
}

static void add_wakeup_rate(ReportBuilder *making, const ActivityGroup *group, uint64_t count)
{
    table_real(making->table, group->wakeups_collected_ns, per_second(count, group->wakeups_collected_ns));
}

static double cpus_of(const ActivityGroup *group)
{
    return share_of(group->run_ns, (uint64_t)group->run_collected_ns);
}

static void note_own_wakeups(ReportBuilder *making)
{
    CounterFigures own = activity_counter(&making->activity, COUNTER_OWN_WAKEUPS, NULL, NULL);
    if (own.sum >= 0.05)
        NOTE(making, "profd's own timer also woke idle CPUs %.1f times a second; the setting quiet avoids that",
             own.sum);
}

static void report_wakeups(ReportBuilder *making)
{
    static const Column columns[] = {
        {"wakeups_per_s", COLUMN_REAL, "WAKEUPS/s"},
        {"idle_per_s", COLUMN_REAL, "IDLE/s"},
        {"timer_per_s", COLUMN_REAL, "TIMER/s"},
        {"irq_per_s", COLUMN_REAL, "IRQ/s"},
        {"softirq_per_s", COLUMN_REAL, "SOFTIRQ/s"},
        {"task_per_s", COLUMN_REAL, "TASK/s"},
        {"mean_wait", COLUMN_DURATION, "WAIT"},
        {"mean_runqueue", COLUMN_DURATION, "RUNQUEUE"},
        {"top_waker", COLUMN_TEXT, "TOP WAKER"},
        {"top_waker_share", COLUMN_SHARE, "SHARE"},
        {"count", COLUMN_COUNT, ""},
        {"idle_count", COLUMN_COUNT, ""},
    };
    ThreadActivity *activity = &making->activity;
    Table *table = making->table;
    report_add_label_columns(table, &activity->by);
    table_add_columns(table, columns, COUNT_OF(columns));
    ARRAY_EACH(group, &activity->groups)
        group->rank = (double)group->wakeups;
    choose_groups(making);

    ARRAY_EACH(group, &activity->groups) {
        activity_add_cells(activity, group, table);
        add_wakeup_rate(making, group, group->wakeups);
        add_wakeup_rate(making, group, group->idle_wakeups);
        for (size_t cause = 0; cause < REPORTED_CAUSE_COUNT; cause++)
            add_wakeup_rate(making, group, group->by_cause[cause]);
        table_number(table, activity->has_waits, (int64_t)(group->blocked_ns / group->wakeups));
        table_number(table, activity->has_waits, (int64_t)(group->runnable_ns / group->wakeups));
        table_text(table, interner_key(&activity->wakers, group->top_waker));
        table_real(table, true, share_of(group->top_waker_wakeups, group->wakeups));
        table_number(table, true, (int64_t)group->wakeups);
        table_number(table, true, (int64_t)group->idle_wakeups);
    }
    note_own_wakeups(making);
}

static double impact_of(const ReportBuilder *making, const ActivityGroup *group)
{
    double wakeup_cost_s = (double)making->request->wakeup_cost_ns / NS_PER_S;
    return 100 * (cpus_of(group) + wakeup_cost_s * per_second(group->idle_wakeups, group->wakeups_collected_ns));
}

static void add_impact(ReportBuilder *making, const ActivityGroup *group)
{
    table_real(making->table, group->run_collected_ns && group->wakeups_collected_ns, impact_of(making, group));
    table_real(making->table, group->run_collected_ns, cpus_of(group));
    add_wakeup_rate(making, group, group->idle_wakeups);
    add_wakeup_rate(making, group, group->wakeups);
}

static void add_measurements(ReportBuilder *making)
{
    const ThreadActivity *activity = &making->activity;
    CounterFigures packages = activity_counter(activity, COUNTER_RAPL, "domain", "package"),
                   batteries = activity_counter(activity, COUNTER_BATTERY, NULL, NULL),
                   heat = activity_counter(activity, COUNTER_TEMPERATURE, NULL, NULL),
                   events = activity_counter(activity, COUNTER_THROTTLE_EVENTS, NULL, NULL),
                   throttled = activity_counter(activity, COUNTER_THROTTLED, NULL, NULL);
    table_real(making->table, packages.count, packages.sum);
    table_real(making->table, batteries.count, activity->battery_watts);
    table_real(making->table, heat.count, heat.highest);
    table_real(making->table, events.count, events.sum);
    table_real(making->table, throttled.count, throttled.highest_mean);
    if (making->activity.all.run_collected_ns &&
        (!packages.count || !batteries.count || !heat.count || !events.count || !throttled.count))
        NOTE(making, "n/a was not measured: the machine has no such sensor, ran on mains, or had the source power off");
}

static void report_power(ReportBuilder *making)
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
    ThreadActivity *activity = &making->activity;
    Table *table = making->table;
    table->has_sections = true;
    table_add_columns(table, &kind_column, 1);
    report_add_label_columns(table, &activity->by);
    table_add_columns(table, figures, COUNT_OF(figures));
    table_add_columns(table, measurements, COUNT_OF(measurements));
    ARRAY_EACH(group, &activity->groups)
        group->rank = impact_of(making, group);
    choose_groups(making);

    table_text(table, "total");
    activity_add_cells(activity, NULL, table);
    add_impact(making, &activity->all);
    add_measurements(making);
    ARRAY_EACH(group, &activity->groups) {
        table_text(table, "process");
        activity_add_cells(activity, group, table);
        add_impact(making, group);
        table_blanks(table, COUNT_OF(measurements));
    }
    note_own_wakeups(making);
}

/* `cpus` is a number of CPUs that were busy with it, on average, out of `machine_cpus`, or 0 if that is not known. */
static void add_task_row(ReportBuilder *making, const char *part, const ActivityGroup *group, double cpus,
                         size_t machine_cpus)
{
    const ThreadActivity *activity = &making->activity;
    Table *table = making->table;
    table_text(table, part ? "total" : "thread");
    if (part)
        table_text(table, part);
    table_blanks(table, part ? 1 : 2);
    activity_add_cells(activity, group, table);
    table_number(table, true,
                 group ? (int64_t)group->run_ns : (int64_t)(cpus * (double)activity->all.run_collected_ns));
    table_real(table, true, cpus);
    table_real(table, machine_cpus, machine_cpus ? cpus / (double)machine_cpus : 0);
    table_blanks(table, 2);
}

static int by_cpu(const void *left, const void *right)
{
    return COMPARE(((const CounterPoint *)left)->counter, ((const CounterPoint *)right)->counter);
}

/* Fills `cpus` with each one's number, and its mean share of idle time. */
static void find_cpus(ReportBuilder *making, CounterPoints *cpus)
{
    const CounterSet *set = &making->activity.counters;
    for (uint32_t id = 0; id < set->sums.count; id++) {
        Counter counter = counter_set_at(set, id);
        if (set->sums.items[id].duration_ns && string_equal(counter.name, COUNTER_CPU_IDLE))
            making->table->failed |=
                ARRAY_PUSH(cpus, (CounterPoint){(uint32_t)strtoul(labels_get(counter.labels, "cpu"), NULL, 10),
                                                point_sum_mean(&set->sums.items[id])}) < 0;
    }
    ARRAY_SORT(cpus, by_cpu);
}

static void report_tasks(ReportBuilder *making)
{
    static const Column first[] = {{"part", .kind = COLUMN_TEXT}, {"cpu", .kind = COLUMN_COUNT}};
    static const Column figures[] = {
        {"run", COLUMN_DURATION, "TIME"},           {"cpus", COLUMN_SHARE, "OF A CPU"},
        {"share", COLUMN_SHARE, "OF THE MACHINE"},  {"idle", .kind = COLUMN_DURATION},
        {"idle_share", COLUMN_SHARE, "IDLE SHARE"},
    };
    ThreadActivity *activity = &making->activity;
    Table *table = making->table;
    table->has_sections = true;
    table_add_columns(table, &kind_column, 1);
    table_add_columns(table, first, COUNT_OF(first));
    report_add_label_columns(table, &activity->by);
    table_add_columns(table, figures, COUNT_OF(figures));
    ARRAY_EACH(group, &activity->groups)
        group->rank = (double)group->run_ns;
    choose_groups(making);

    SCOPED(array_release) CounterPoints cpus = {0};
    find_cpus(making, &cpus);
    ARRAY_EACH(group, &activity->groups)
        add_task_row(making, NULL, group, cpus_of(group), cpus.count);
    double idle = 0, selected = cpus_of(&activity->all);
    ARRAY_EACH(cpu, &cpus)
        idle += cpu->point.value;
    if (activity->all.run_collected_ns)
        add_task_row(making, "threads", NULL, selected, cpus.count);
    if (activity->all.run_collected_ns && cpus.count) {
        add_task_row(making, "other", NULL, MAXIMUM((double)cpus.count - idle - selected, 0), cpus.count);
        add_task_row(making, "idle", NULL, idle, cpus.count);
    } else if (activity->all.run_collected_ns)
        NOTE(making, "the CPUs' idle time was not measured; that takes a source beside cpu, and a quarter of a second");

    ARRAY_EACH(cpu, &cpus) {
        int64_t idle_ns = (int64_t)(cpu->point.value * (double)cpu->point.duration_ns);
        table_text(table, "cpu");
        table_blanks(table, 1);
        table_number(table, true, cpu->counter);
        activity_add_cells(activity, NULL, table);
        table_number(table, true, cpu->point.duration_ns - idle_ns);
        table_real(table, true, 1 - cpu->point.value);
        table_real(table, true, (1 - cpu->point.value) / (double)cpus.count);
        table_number(table, true, idle_ns);
        table_real(table, true, cpu->point.value);
    }
}

/* One is made of an activity, or else by a function of its own. */
static const struct {
    const char *name;
    size_t group_by_count;
    char *group_by[3];
    void (*make)(ReportBuilder *making);
    ActivitySubject subject;
    int (*run)(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report,
               Error *error);
} kinds[] = {
    {"wakeups", 3, {LABEL_PID, "comm", "thread"}, report_wakeups, .subject = ABOUT_WAKEUPS},
    {"power", 2, {LABEL_PID, "comm"}, report_power, .subject = ABOUT_BOTH},
    {"tasks", 3, {LABEL_PID, "comm", "thread"}, report_tasks, .subject = ABOUT_RUN_TIME},
    {"gpu", 2, {LABEL_PID, "comm"}, .run = report_gpu},
    {"pmu", 1, {LABEL_SERVICE}, .run = report_pmu},
    {"ibs", .run = report_ibs},
    {"heap", .run = report_heap},
};

int report_run(const ReportRequest *request, PreopenedStore *store, Report *report, Error *error)
{
    size_t kind = 0;
    while (kind < COUNT_OF(kinds) && !string_equal(kinds[kind].name, request->kind))
        kind++;
    if (kind == COUNT_OF(kinds))
        return error_set(error, -EINVAL,
                         "there is no report '%.80s'; choose wakeups, power, tasks, gpu, pmu, ibs or heap",
                         request->kind);
    if (request->with_lines && kinds[kind].run != report_ibs)
        return error_set(error, -EINVAL, "--lines goes only with report ibs");

    SCOPED(making_release) ReportBuilder making = {request, .table = &report->table, .quality = &report->quality};
    StringArray *by = &making.activity.by;
    int r = request->group_by_count ? query_read_groups(request->group_by, request->group_by_count, by, error)
                                    : query_read_groups(kinds[kind].group_by, kinds[kind].group_by_count, by, error);
    if (r == 0)
        r = kinds[kind].run
                ? kinds[kind].run(request, by, store, report, error)
                : activity_read(&request->selection, store, kinds[kind].subject, &making.activity, report, error);
    if (r == 0 && kinds[kind].make == report_tasks && !making.activity.all.run_collected_ns)
        r = report_tables(request, request->group_by_count ? by : &(StringArray){(char *[]){"thread"}, 1, 0}, store,
                          report, error);
    if (r < 0)
        return r;
    report->title = kinds[kind].name;
    if (kinds[kind].make && r == 0)
        kinds[kind].make(&making);
    return report->table.failed ? error_memory(error) : table_check_names(&report->table, error);
}
