/* report wakeups: how often each thread was woken, by what, and how long it had waited. */
#include "query/reports/activity.h"
#include "query/reports/report_parts.h"

static void fill_table(ThreadActivity *activity)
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
    Table *table = &activity->report->table;
    report_add_label_columns(table, activity->by);
    table_add_columns(table, columns, COUNT_OF(columns));
    ARRAY_EACH(group, &activity->groups)
        group->rank = (double)group->wakeups;
    activity_choose_groups(activity);

    ARRAY_EACH(group, &activity->groups) {
        activity_add_cells(activity, group, table);
        activity_add_wakeup_rate(activity, group, group->wakeups);
        activity_add_wakeup_rate(activity, group, group->idle_wakeups);
        for (size_t cause = 0; cause < REPORTED_CAUSE_COUNT; cause++)
            activity_add_wakeup_rate(activity, group, group->by_cause[cause]);
        table_number(table, activity->has_waits, (int64_t)group->mean_wait_ns);
        table_number(table, activity->has_waits, (int64_t)group->mean_runqueue_ns);
        table_text(table, interner_key(&activity->wakers, group->top_waker));
        table_real(table, true, share_of(group->top_waker_wakeups, group->wakeups));
        table_number(table, true, (int64_t)group->wakeups);
        table_number(table, true, (int64_t)group->idle_wakeups);
    }
    activity_note_own_wakeups(activity);
}

static int run(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Report *report, Error *error)
{
    SCOPED(activity_release) ThreadActivity activity = {.request = request, .by = by, .report = report};
    int r = activity_read(&activity, ABOUT_WAKEUPS, store, error);
    if (r < 0)
        return r;
    fill_table(&activity);
    return 0;
}

const ReportKind report_wakeups = {.default_by = {LABEL_PID, "comm", "thread"}, .run = run};
