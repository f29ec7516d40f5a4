#include <stdio_ext.h>

#include "base/clock.h"
#include "base/io.h"
#include "export/export.h"
#include "export/table_formats.h"
#include "export/trace.h"
#include "job.pb-c.h"
#include "query/counters.h"
#include "query/list.h"
#include "query/query.h"
#include "query/report.h"
#include "query/timeline.h"
#include "schema/wire.h"
#include "worker/work.h"

/* So that the Done message fits into one frame. */
#define MAX_GAPS 10000
#define MAX_REASONS 100
#define MAX_NOTES 100

#define REPORT_TEXT_ROWS 30

static SelectionRequest selection_of(const Profd__Selection *selection)
{
    if (!selection)
        return (SelectionRequest){.selector = ""};
    return (SelectionRequest){selection->selector, selection->since_ns, selection->until_ns, selection->now_ns};
}

static int write_done(const Quality *quality, Profd__Done *done, Error *error)
{
    done->n_notes = MINIMUM(quality->notes.count, MAX_NOTES);
    done->notes = quality->notes.items;
    SCOPED(buffer_release) Buffer packed = {0};
    uint32_t size = (uint32_t)profd__done__get_packed_size(done);
    if (!buffer_extend(&packed, size))
        return error_memory(error);
    fwrite(packed.bytes, 1, profd__done__pack(done, packed.bytes), stdout);
    fwrite(&size, sizeof size, 1, stdout);
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_set(error, -EFBIG, "the answer is larger than %s; ask for less, or use --limit or --format pprof",
                         text_from_bytes(job_limits[JOB_QUERY].output_bytes).text);
    error->message[0] = '\0';
    return 0;
}

/* `describe` makes the summary; it is NULL where the data has shown that. */
static int write_done_with_quality(const Quality *quality, void (*describe)(const Quality *, Buffer *), Error *error)
{
    static Profd__Quality__Gap gaps[MAX_GAPS], *gap_pointers[MAX_GAPS];
    Profd__Quality__Loss losses[MAX_REASONS], *loss_pointers[MAX_REASONS];
    Profd__Quality figures = PROFD__QUALITY__INIT;
    figures.samples = quality->samples;
    figures.whole = share_of(quality->whole_samples, quality->samples);
    figures.named = share_of(quality->named_frames, quality->frames);
    figures.skipped = quality->skipped;
    figures.gaps = gap_pointers;
    figures.n_gaps = MINIMUM(quality->gaps.count, MAX_GAPS);
    for (size_t i = 0; i < figures.n_gaps; i++) {
        profd__quality__gap__init(gap_pointers[i] = &gaps[i]);
        gaps[i].start_ns = quality->gaps.items[i].start_ns;
        gaps[i].end_ns = quality->gaps.items[i].end_ns;
    }
    figures.lost = loss_pointers;
    figures.n_lost = MINIMUM(quality->lost.count, MAX_REASONS);
    for (size_t i = 0; i < figures.n_lost; i++) {
        profd__quality__loss__init(loss_pointers[i] = &losses[i]);
        losses[i].reason = quality->lost.items[i].reason;
        losses[i].samples = quality->lost.items[i].samples;
    }

    SCOPED(buffer_release) Buffer summary = {0};
    if (describe)
        describe(quality, &summary);
    Profd__Done done = PROFD__DONE__INIT;
    done.quality = &figures;
    done.summary = (char *)buffer_text(&summary);
    return write_done(quality, &done, error);
}

static int add_notes(const Profd__QueryJob *job, Quality *quality, Error *error)
{
    for (size_t i = 0; i < job->n_notes; i++)
        if (quality_add_note(quality, "%s", job->notes[i]) < 0)
            return error_memory(error);
    return 0;
}

static int answer_query(const Profd__QueryJob *job, SealedStore *store, Error *error)
{
    const Profd__Query *request = job->request->query;
    const Exporter *exporter;
    int r = exporter_find(request->format, &exporter, error);
    if (r < 0)
        return r;

    Query query = {
        .selection = selection_of(request->selection),
        .group_by = request->by,
        .group_by_count = request->n_by,
        .is_for_pprof = exporter == &exporter_pprof,
        .keeps_all_labels = exporter->keeps_labels && !request->n_by,
        .focus = request->focus,
        .ignore = request->ignore,
        .detail = exporter->keeps_labels ? DETAIL_ADDRESSES
                  : request->lines       ? DETAIL_LINES
                                         : DETAIL_FUNCTIONS,
        .with_lines = request->lines,
    };
    AUTO(profile_free) Profile *profile = NULL;
    if ((r = query_run(&query, store, &profile, error)) < 0 || (r = add_notes(job, &profile->quality, error)) < 0)
        return r;
    if (export_profile(exporter, profile, (ExportOptions){request->lines, request->limit, request->utc_offset_s},
                       stdout) < 0)
        return error_memory(error);
    return write_done_with_quality(&profile->quality, exporter->shows_quality ? NULL : quality_describe, error);
}

static int answer_list(const Profd__List *request, SealedStore *store, Error *error)
{
    SCOPED(table_release) Table table = {0};
    SCOPED(quality_release) Quality quality = {0};
    TableFormat format;
    ListRequest list = {selection_of(request->selection), request->what, request->label};
    int r = table_format_find(request->format, &format, error);
    if (r < 0 || (r = list_run(&list, store, &table, &quality, error)) < 0)
        return r;
    export_table(&table, format, request->utc_offset_s, stdout);
    return write_done(&quality, &(Profd__Done)PROFD__DONE__INIT, error);
}

static int write_report(const Profd__QueryJob *job, Report *report, TableFormat format, int32_t utc_offset_s,
                        Error *error)
{
    int r = add_notes(job, &report->quality, error);
    if (r < 0)
        return r;
    export_report(report, format, utc_offset_s, stdout);
    return write_done_with_quality(&report->quality, format == TABLE_TEXT ? NULL : quality_describe_missing, error);
}

static int answer_report(const Profd__QueryJob *job, SealedStore *store, Error *error)
{
    const Profd__Report *request = job->request->report;
    SCOPED(report_release) Report report = {0};
    TableFormat format;
    int r = table_format_find(request->format, &format, error);
    if (r < 0)
        return r;
    ReportRequest asked = {selection_of(request->selection),
                           request->kind,
                           request->by,
                           request->n_by,
                           request->limit
                               ?: format == TABLE_TEXT ? REPORT_TEXT_ROWS
                                                       : 0,
                           job->wakeup_cost_ns};
    if (*request->wakeup_cost &&
        (duration_parse(request->wakeup_cost, &asked.wakeup_cost_ns) < 0 || asked.wakeup_cost_ns > NS_PER_S))
        return error_set(
            error, -EINVAL,
            "--wakeup-cost: '%.80s' is no cost; give a duration of at most 1s, with its unit, such as 200us",
            request->wakeup_cost);
    return report_run(&asked, store, &report, error)
               ?: write_report(job, &report, format, request->utc_offset_s, error);
}

static int answer_counters(const Profd__QueryJob *job, SealedStore *store, Error *error)
{
    const Profd__Counters *request = job->request->counters;
    SCOPED(report_release) Report report = {0};
    SelectionRequest selection = selection_of(request->selection);
    TableFormat format;
    int r = table_format_find(request->format, &format, error);
    if (r < 0 || (r = counters_run(&selection, request->points, store, &report, error)) < 0)
        return r;
    return write_report(job, &report, format, request->utc_offset_s, error);
}

static int answer_timeline(const Profd__QueryJob *job, SealedStore *store, Error *error)
{
    SCOPED(timeline_release) Timeline timeline = {0};
    SelectionRequest selection = selection_of(job->request->timeline->selection);
    int r = timeline_run(&selection, store, &timeline, error);
    if (r < 0 || (r = add_notes(job, &timeline.profile->quality, error)) < 0)
        return r;
    if (export_trace(&timeline, stdout) < 0)
        return error_memory(error);
    r = write_done_with_quality(&timeline.profile->quality, quality_describe_missing, error);
    return r == -EFBIG ? error_set(error, r,
                                   "the timeline is larger than %s; narrow --since and --until, or select some threads",
                                   text_from_bytes(job_limits[JOB_QUERY].output_bytes).text)
                       : r;
}

static int answer(const Profd__QueryJob *job, SealedStore *store, Error *error)
{
    switch (job && job->request ? job->request->command_case : PROFD__REQUEST__COMMAND__NOT_SET) {
    case PROFD__REQUEST__COMMAND_QUERY:
        return answer_query(job, store, error);
    case PROFD__REQUEST__COMMAND_LIST:
        return answer_list(job->request->list, store, error);
    case PROFD__REQUEST__COMMAND_REPORT:
        return answer_report(job, store, error);
    case PROFD__REQUEST__COMMAND_COUNTERS:
        return answer_counters(job, store, error);
    case PROFD__REQUEST__COMMAND_TIMELINE:
        return answer_timeline(job, store, error);
    default:
        return error_set(error, -EBADMSG, "the worker was not given a query");
    }
}

int work_query(SealedStore *store, Error *error)
{
    static char stream_buffer[64 * KIB];
    setvbuf(stdout, stream_buffer, _IOFBF, sizeof stream_buffer);
    __fsetlocking(stdout, FSETLOCKING_BYCALLER);

    SCOPED(buffer_release) Buffer bytes = {0};
    int r = io_read_all(STDIN_FILENO, 2 * (size_t)WIRE_MAX_REQUEST_BYTES, &bytes);
    Profd__QueryJob *job = r < 0 ? NULL : profd__query_job__unpack(NULL, bytes.size, bytes.bytes);
    r = answer(job, store, error);
    profd__query_job__free_unpacked(job, NULL);

    if (r == -ENOMEM)
        error_format(error, 0, "the query needs more than %s of memory; ask for less time or fewer labels",
                     text_from_bytes(job_limits[JOB_QUERY].memory_bytes).text);
    return r;
}
