#include "export/ros2_csv.h"
#include "export/row_stream.h"
#include "jobs/contract.h"
#include "query/tracks/span_calls.h"
#include "query/tracks/spans.h"
#include "worker/answer.h"

static bool stream_call(void *stream, size_t track, const int64_t numbers[CALL_COLUMN_COUNT])
{
    return row_stream_add(stream, track, numbers);
}

static int stream_calls(const Tracks *tracks, size_t count, Report *report, TableFormat format, Error *error)
{
    SCOPED(row_stream_release) RowStream stream = {0};
    spans_add_name_columns(&report->table, tracks);
    ARRAY_EACH(track, &tracks->all)
        spans_add_name_cells(&report->table, track);
    if (report->table.failed || row_stream_begin(&stream, report, call_columns, CALL_COLUMN_COUNT, format, stdout) < 0)
        return error_memory(error);
    int r = calls_each(tracks, count, stream_call, &stream, error);
    if (r < 0)
        return r;
    row_stream_end(&stream);
    r = answer_finish_with_figures(&report->quality, quality_describe_missing, PLAIN_DONE, error);
    if (r == -EFBIG)
        return error_set(error, r,
                         "the calls take more than %s; narrow --since and --until, select some of them, or "
                         "use --format " ROS2_CSV_FORMAT ", which is shorter",
                         text_from_bytes(job_limits[JOB_QUERY].output_bytes).text);
    return r;
}

static int answer_calls(const Profd__QueryJob *job, const SpansRequest *asked, TableFormat format,
                        PreopenedStore *store, Error *error)
{
    SCOPED(report_release) Report report = {0};
    SCOPED(tracks_release) Tracks tracks = {0};
    int r = spans_open(&asked->selection, store, &tracks, &report, error);
    if (r < 0)
        return r;
    size_t count = calls_choose(&tracks, asked->limit, &report);
    if (format != TABLE_TEXT) {
        r = answer_add_notes(job, &report.quality, error);
        if (r < 0)
            return r;
        return stream_calls(&tracks, count, &report, format, error);
    }

    r = calls_list(&tracks, count, &report, error);
    if (r < 0)
        return r;
    return answer_write_report(job, &report, format, job->request->spans->utc_offset_s, error);
}

int answer_spans(const Profd__QueryJob *job, PreopenedStore *store, Error *error)
{
    const Profd__Spans *request = job->request->spans;
    SpansRequest asked = {.selection = selection_of(request->selection), .limit = request->limit};
    if (string_equal(request->format, ROS2_CSV_FORMAT))
        return answer_callback_files(job, &asked.selection, asked.limit, store, error);
    TableFormat format;
    int r = table_format_find(request->format, &format, error);
    if (r < 0)
        return error_set(error, r, "%s, " ROS2_CSV_FORMAT, error->message);
    asked.limit = answer_row_limit(request->limit, format);
    asked.is_for_people = format == TABLE_TEXT;
    if (request->each)
        return answer_calls(job, &asked, format, store, error);
    SCOPED(report_release) Report report = {0};
    r = spans_run(&asked, store, &report, error);
    if (r < 0)
        return r;
    return answer_write_report(job, &report, format, request->utc_offset_s, error);
}
