#include "query/reports/report.h"

#include "query/profile/query.h"

typedef struct NamedReport {
    const char *name;
    const ReportKind *kind;
} NamedReport;

#define NAMED_REPORT(name) {#name, &report_##name},

static const NamedReport reports[] = {REPORTS(NAMED_REPORT)};

static const NamedReport *find_report(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(reports); i++)
        if (string_equal(reports[i].name, name))
            return &reports[i];
    return NULL;
}

static int refuse_lines(Error *error)
{
    const char *joint = "";
    error_format(error, 0, "--lines goes only with report ");
    for (size_t i = 0; i < COUNT_OF(reports); i++)
        if (reports[i].kind->takes_lines) {
            error_format(error, 0, "%s%s%s", error->message, joint, reports[i].name);
            joint = " or ";
        }
    return -EINVAL;
}

static int choose_labels(const ReportRequest *request, const ReportKind *kind, StringArray *by, Error *error)
{
    if (request->group_by_count)
        return query_read_groups(request->group_by, request->group_by_count, by, error);

    size_t count = 0;
    while (count < COUNT_OF(kind->default_by) && kind->default_by[count])
        count++;
    return query_read_groups(kind->default_by, count, by, error);
}

int report_run(const ReportRequest *request, PreopenedStore *store, Report *report, Error *error)
{
    const NamedReport *found = find_report(request->kind);
    if (!found)
        return error_set(error, -EINVAL, "there is no report '%.80s'; choose %s", request->kind, report_choices().text);
    if (request->with_lines && !found->kind->takes_lines)
        return refuse_lines(error);
    if (request->with_idle && found->kind != &report_waits)
        return error_set(error, -EINVAL, "--idle goes only with report waits");

    SCOPED(strings_release) StringArray by = {0};
    int r = choose_labels(request, found->kind, &by, error);
    if (r < 0)
        return r;
    r = found->kind->run(request, &by, store, report, error);
    if (r < 0)
        return r;

    report->title = found->name;
    if (report->table.failed)
        return error_memory(error);
    return table_check_names(&report->table, error);
}
