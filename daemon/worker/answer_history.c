/* The answers about a stretch of the history as a whole: explain, the overview and export. */
#include <limits.h>

#include "export/describe.h"
#include "export/explanation.h"
#include "export/overview.h"
#include "query/explain/explain.h"
#include "query/extract.h"
#include "query/overview.h"
#include "worker/answer.h"

int answer_explain(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    const Profd__Explain *request = job->request->explain;
    TableFormat format;
    int r = table_format_find(request->format, &format, error);
    if (r < 0)
        return r;

    char program[PATH_MAX];
    text_clean(*request->program ? request->program : "profctl", program, sizeof program);
    SCOPED(explanation_release) Explanation explanation = {0};
    ExplainRequest asked = {
        selection_of(request->selection), request->limit, {program, request->utc_offset_s, format == TABLE_TEXT}};
    r = explain_run(&asked, store, &explanation, error);
    if (r < 0)
        return r;
    r = answer_add_notes(job, &explanation.quality, error);
    if (r < 0)
        return r;
    explanation.quality.selector = asked.selection.selector;
    if (export_explanation(&explanation, format, request->utc_offset_s, stdout) < 0)
        return error_memory(error);
    return answer_finish_with_figures(&explanation.quality, NULL, PLAIN_DONE, error);
}

int answer_overview(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    SCOPED(overview_release) Overview overview = {0};
    SelectionRequest selection = selection_of(job->request->overview->selection);
    int r = overview_run(&selection, store, &overview, error);
    if (r < 0)
        return r;
    r = answer_add_notes(job, &overview.quality, error);
    if (r < 0)
        return r;
    export_overview(&overview, stdout);
    return answer_finish(&overview.quality, PLAIN_DONE, error);
}

int answer_export(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    const Profd__Export *request = job->request->export;
    SCOPED(report_release) Report report = {0};
    SelectionRequest selection = selection_of(request->selection);
    int r = extract_run(&selection, store, stdout, &report, error);
    if (r < 0)
        return r;
    r = answer_add_notes(job, &report.quality, error);
    if (r < 0)
        return r;

    SCOPED(buffer_release) Buffer summary = {0};
    buffer_printf(&summary, "exported all that was collected");
    describe_range(report.range, request->utc_offset_s, &summary);
    Profd__Done done = PROFD__DONE__INIT;
    done.summary = (char *)buffer_text(&summary);
    return answer_finish_with_figures(&report.quality, NULL, &done, error);
}
