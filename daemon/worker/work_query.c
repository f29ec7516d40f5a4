#include <stdio_ext.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/proto.h"
#include "export/ros2_csv.h"
#include "export/trace.h"
#include "query/counters.h"
#include "query/list.h"
#include "query/processes.h"
#include "query/reports/report.h"
#include "query/timeline.h"
#include "schema/wire.h"
#include "store/layout.h"
#include "worker/answer.h"
#include "worker/work.h"

static int answer_list(const Profd__List *request, PreopenedStore *store, Error *error)
{
    SCOPED(table_release) Table table = {0};
    SCOPED(quality_release) Quality quality = {0};
    TableFormat format;
    ListRequest list = {selection_of(request->selection), request->what, request->label, request->by, request->n_by};
    int r = table_format_find(request->format, &format, error);
    if (r < 0)
        return r;
    r = list_run(&list, store, &table, &quality, error);
    if (r < 0)
        return r;
    table.keeps_ids = true;
    export_table(&table, format, request->utc_offset_s, stdout);
    return answer_finish(&quality, PLAIN_DONE, error);
}

static int answer_report(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    const Profd__Report *request = job->request->report;
    SCOPED(report_release) Report report = {0};
    ReportRequest asked = {selection_of(request->selection),
                           request->kind,
                           request->by,
                           request->n_by,
                           request->limit,
                           job->wakeup_cost_ns,
                           request->lines,
                           request->idle};
    bool is_heap = string_equal(request->kind, "heap");
    if (is_heap && string_equal(request->format, ROS2_CSV_FORMAT)) {
        if (asked.group_by_count || asked.with_lines)
            return error_set(error, -EINVAL, ROS2_CSV_FORMAT " takes neither --by nor --lines");
        return answer_heap_files(job, &asked.selection, asked.limit, store, error);
    }

    TableFormat format;
    int r = table_format_find(request->format, &format, error);
    if (r < 0)
        return error_set(error, r, "%s%s", error->message, is_heap ? ", " ROS2_CSV_FORMAT : "");
    asked.limit = answer_row_limit(request->limit, format);
    if (*request->wakeup_cost &&
        (duration_parse(request->wakeup_cost, &asked.wakeup_cost_ns) < 0 || asked.wakeup_cost_ns > NS_PER_S))
        return error_set(
            error, -EINVAL,
            "--wakeup-cost: '%.80s' is no cost; give a duration of at most 1s, with its unit, such as 200us",
            request->wakeup_cost);
    r = report_run(&asked, store, &report, error);
    if (r < 0)
        return r;
    return answer_write_report(job, &report, format, request->utc_offset_s, error);
}

static int answer_counters(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    const Profd__Counters *request = job->request->counters;
    SCOPED(report_release) Report report = {0};
    SelectionRequest selection = selection_of(request->selection);
    TableFormat format;
    int r = table_format_find(request->format, &format, error);
    if (r < 0)
        return r;
    r = counters_run(&selection, request->points, store, &report, error);
    if (r < 0)
        return r;
    return answer_write_report(job, &report, format, request->utc_offset_s, error);
}

static int answer_ps(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    const Profd__Ps *request = job->request->ps;
    SCOPED(report_release) Report report = {0};
    SelectionRequest selection = selection_of(request->selection);
    TableFormat format;
    int r = table_format_find(request->format, &format, error);
    if (r < 0)
        return r;
    r = processes_run(&selection, answer_row_limit(request->limit, format), store, &report, error);
    if (r < 0)
        return r;
    return answer_write_report(job, &report, format, request->utc_offset_s, error);
}

static int answer_timeline(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    SCOPED(timeline_release) Timeline timeline = {0};
    SelectionRequest selection = selection_of(job->request->timeline->selection);
    int r = timeline_run(&selection, store, &timeline, error);
    if (r < 0)
        return r;
    r = answer_add_notes(job, &timeline.profile->quality, error);
    if (r < 0)
        return r;
    if (export_trace(&timeline, stdout) < 0)
        return error_memory(error);
    r = answer_finish_with_figures(&timeline.profile->quality, quality_describe_missing, PLAIN_DONE, error);
    if (r == -EFBIG)
        return error_set(error, r, "the timeline is larger than %s; narrow --since and --until, or select some threads",
                         text_from_bytes(job_limits[JOB_QUERY].output_bytes).text);
    return r;
}

static int answer(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    if (job && job->checks_contents)
        return answer_verify(store, error);
    if (job && job->checks_formats)
        return answer_formats(store, error);
    switch (job && job->request ? job->request->command_case : PROFD__REQUEST__COMMAND__NOT_SET) {
    case PROFD__REQUEST__COMMAND_QUERY:
        return *job->request->query->function ? answer_function(job, store, error) : answer_query(job, store, error);
    case PROFD__REQUEST__COMMAND_DIFF:
        return answer_diff(job, store, error);
    case PROFD__REQUEST__COMMAND_SERIES:
        return answer_series(job, store, error);
    case PROFD__REQUEST__COMMAND_OUTBOX:
        return answer_outbox(job, store, error);
    case PROFD__REQUEST__COMMAND_LIST:
        return answer_list(job->request->list, store, error);
    case PROFD__REQUEST__COMMAND_REPORT:
        return answer_report(job, store, error);
    case PROFD__REQUEST__COMMAND_COUNTERS:
        return answer_counters(job, store, error);
    case PROFD__REQUEST__COMMAND_PS:
        return answer_ps(job, store, error);
    case PROFD__REQUEST__COMMAND_EXPLAIN:
        return answer_explain(job, store, error);
    case PROFD__REQUEST__COMMAND_EXPORT:
        return answer_export(job, store, error);
    case PROFD__REQUEST__COMMAND_OVERVIEW:
        return answer_overview(job, store, error);
    case PROFD__REQUEST__COMMAND_SPANS:
        return answer_spans(job, store, error);
    case PROFD__REQUEST__COMMAND_TIMELINE:
        return answer_timeline(job, store, error);
    default:
        return error_set(error, -EBADMSG, "the worker was not given a query");
    }
}

static int write_findings(const PreopenedStore *store, Error *error)
{
    SCOPED(buffer_release) Buffer findings = {0};
    for (size_t i = preopened_count(store); i-- > 0;) {
        const char *path = preopened_path(store, i);
        if (preopened_is_damaged(store, i) && store_day_of(path) >= 0)
            PROTO_APPEND_ONE(&findings, Profd__QueryFindings, PROFD__QUERY_FINDINGS__INIT, damaged_segments,
                             (char *)path_base(path));
    }
    uint32_t size = (uint32_t)findings.size;
    buffer_append(&findings, &size, sizeof size);
    if (findings.failed)
        return error_memory(error);
    if (fwrite(findings.bytes, 1, findings.size, stdout) != findings.size || fflush(stdout) != 0)
        return error_set(error, -EFBIG, "the answer is larger than %s; ask for less",
                         text_from_bytes(job_limits[JOB_QUERY].output_bytes).text);
    return 0;
}

int work_query(PreopenedStore *store, Error *error)
{
    static char stream_buffer[64 * KIB];
    setvbuf(stdout, stream_buffer, _IOFBF, sizeof stream_buffer);
    __fsetlocking(stdout, FSETLOCKING_BYCALLER);

    SCOPED(buffer_release) Buffer bytes = {0};
    int r = io_read_all(STDIN_FILENO, 2 * (size_t)WIRE_MAX_REQUEST_BYTES, &bytes);
    Profd__QueryJob *job = r < 0 ? NULL : profd__query_job__unpack(NULL, bytes.size, bytes.bytes);
    r = answer(job, store, error);
    if (r == 0 && job && job->request)
        r = write_findings(store, error);
    profd__query_job__free_unpacked(job, NULL);
    if (r == -ENOMEM)
        error_format(error, 0, "the query needs more than %s of memory; ask for less time or fewer labels",
                     text_from_bytes(job_limits[JOB_QUERY].memory_bytes).text);
    return r;
}
