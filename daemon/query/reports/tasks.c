/* report tasks: each thread's share of the CPUs, and each CPU's idle time. */
#include "query/reports/activity.h"
#include "query/reports/report_parts.h"
#include "query/reports/task_tables.h"

/* `cpus` is a number of CPUs that were busy with it, on average, out of `machine_cpus`, or 0 if that is not known. */
static void add_task_row(ThreadActivity *activity, const char *part, const ActivityGroup *group, double cpus,
                         size_t machine_cpus)
{
    Table *table = &activity->report->table;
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
static void find_cpus(ThreadActivity *activity, CounterPoints *cpus)
{
    const CounterSet *set = &activity->counters;
    for (uint32_t id = 0; id < set->sums.count; id++) {
        Counter counter = counter_set_at(set, id);
        if (!set->sums.items[id].duration_ns || !string_equal(counter.name, COUNTER_CPU_IDLE))
            continue;
        uint32_t cpu = (uint32_t)strtoul(labels_get(counter.labels, "cpu"), NULL, 10);
        if (ARRAY_PUSH(cpus, (CounterPoint){cpu, point_sum_mean(&set->sums.items[id])}) < 0)
            activity->report->table.failed = true;
    }
    ARRAY_SORT(cpus, by_cpu);
}

static void fill_table(ThreadActivity *activity)
{
    static const Column first[] = {{"part", .kind = COLUMN_TEXT}, {"cpu", .kind = COLUMN_COUNT}};
    static const Column figures[] = {
        {"run", COLUMN_DURATION, "TIME"},           {"cpus", COLUMN_SHARE, "OF A CPU"},
        {"share", COLUMN_SHARE, "OF THE MACHINE"},  {"idle", .kind = COLUMN_DURATION},
        {"idle_share", COLUMN_SHARE, "IDLE SHARE"},
    };
    Table *table = &activity->report->table;
    table->has_sections = true;
    table_add_columns(table, &(Column){"kind", COLUMN_TEXT, ""}, 1);
    table_add_columns(table, first, COUNT_OF(first));
    report_add_label_columns(table, activity->by);
    table_add_columns(table, figures, COUNT_OF(figures));
    ARRAY_EACH(group, &activity->groups)
        group->rank = (double)group->run_ns;
    activity_choose_groups(activity);

    SCOPED(array_release) CounterPoints cpus = {0};
    find_cpus(activity, &cpus);
    ARRAY_EACH(group, &activity->groups)
        add_task_row(activity, NULL, group, activity_cpus(group), cpus.count);
    double idle = 0, selected = activity_cpus(&activity->all);
    ARRAY_EACH(cpu, &cpus)
        idle += cpu->point.value;
    if (activity->all.run_collected_ns)
        add_task_row(activity, "threads", NULL, selected, cpus.count);
    if (activity->all.run_collected_ns && cpus.count) {
        add_task_row(activity, "other", NULL, MAXIMUM((double)cpus.count - idle - selected, 0), cpus.count);
        add_task_row(activity, "idle", NULL, idle, cpus.count);
    } else if (activity->all.run_collected_ns)
        report_add_note(
            activity->report,
            "the CPUs' idle time was not measured; that takes a source beside cpu, and a quarter of a second");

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

static int run(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report, Error *error)
{
    SCOPED(activity_release) ThreadActivity activity = {.request = request, .by = by, .report = report};
    int r = activity_read(&activity, ABOUT_RUN_TIME, store, error);
    if (r < 0)
        return r;

    /* An import of FreeRTOS's tables has no run times of threads, and no processes. */
    if (!activity.all.run_collected_ns) {
        const StringArray by_thread = {.items = (char *[]){"thread"}, .count = 1};
        r = task_tables_report(request, request->group_by_count ? by : &by_thread, store, report, error);
        if (r < 0)
            return r;
        if (r > 0)
            return 0;
    }
    fill_table(&activity);
    return 0;
}

const ReportKind report_tasks = {.default_by = {LABEL_PID, "comm", "thread"}, .run = run};
