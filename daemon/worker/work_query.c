#include <stdio_ext.h>

#include "base/io.h"
#include "export/export.h"
#include "export/table_formats.h"
#include "job.pb-c.h"
#include "query/list.h"
#include "query/query.h"
#include "schema/wire.h"
#include "worker/work.h"

/* So that the Done message fits into one frame. */
#define MAX_GAPS 10000
#define MAX_REASONS 100
#define MAX_NOTES 100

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

static int write_done_with_quality(const Quality *quality, bool with_summary, Error *error)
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
    if (with_summary)
        quality_describe(quality, &summary);
    Profd__Done done = PROFD__DONE__INIT;
    done.quality = &figures;
    done.summary = (char *)buffer_text(&summary);
    return write_done(quality, &done, error);
}

static int answer_query(const Profd__Query *request, const StringArray *notes, SealedStore *store, Error *error)
{
    const Exporter *exporter;
    int r = exporter_find(request->format, &exporter, error);
    if (r < 0)
        return r;

    Query query = {
        .selection = selection_of(request->selection),
        .group_by = request->by,
        .group_by_count = request->n_by,
        .keeps_all_labels = exporter->keeps_labels && !request->n_by,
        .focus = request->focus,
        .ignore = request->ignore,
        .detail = exporter->keeps_labels ? DETAIL_ADDRESSES
                  : request->lines       ? DETAIL_LINES
                                         : DETAIL_FUNCTIONS,
        .with_lines = request->lines,
    };
    AUTO(profile_free) Profile *profile = NULL;
    r = query_run(&query, store, &profile, error);
    if (r < 0)
        return r;
    ARRAY_EACH(note, notes)
        if (quality_add_note(&profile->quality, "%s", *note) < 0)
            return error_memory(error);
    if (export_profile(exporter, profile, (ExportOptions){request->lines, request->limit, request->utc_offset_s},
                       stdout) < 0)
        return error_memory(error);
    return write_done_with_quality(&profile->quality, !exporter->shows_quality, error);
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

int work_query(SealedStore *store, Error *error)
{
    static char stream_buffer[64 * KIB];
    setvbuf(stdout, stream_buffer, _IOFBF, sizeof stream_buffer);
    __fsetlocking(stdout, FSETLOCKING_BYCALLER);

    SCOPED(buffer_release) Buffer bytes = {0};
    int r = io_read_all(STDIN_FILENO, 2 * (size_t)WIRE_MAX_REQUEST_BYTES, &bytes);
    Profd__QueryJob *job = r < 0 ? NULL : profd__query_job__unpack(NULL, bytes.size, bytes.bytes);
    const Profd__Request *request = job ? job->request : NULL;
    if (request && request->command_case == PROFD__REQUEST__COMMAND_QUERY)
        r = answer_query(request->query, &(StringArray){job->notes, job->n_notes, 0}, store, error);
    else if (request && request->command_case == PROFD__REQUEST__COMMAND_LIST)
        r = answer_list(request->list, store, error);
    else
        r = error_set(error, -EBADMSG, "the worker was not given a query");
    profd__query_job__free_unpacked(job, NULL);

    if (r == -ENOMEM)
        error_format(error, 0, "the query needs more than %s of memory; ask for less time or fewer labels",
                     text_from_bytes(job_limits[JOB_QUERY].memory_bytes).text);
    return r;
}
