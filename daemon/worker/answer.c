#include "worker/answer.h"

#include <stdio.h>

#include "base/proto.h"
#include "jobs/contract.h"

/* So that the Done message fits into one frame. */
#define MAX_GAPS 10000
#define MAX_REASONS 100
#define MAX_NOTES 100

#define REPORT_TEXT_ROWS 30

SelectionRequest selection_of(const Profd__Selection *selection)
{
    if (!selection)
        return (SelectionRequest){.selector = ""};
    return (SelectionRequest){selection->selector, selection->since_ns, selection->until_ns, selection->now_ns};
}

int answer_finish(const Quality *quality, Profd__Done *done, Error *error)
{
    done->n_notes = MINIMUM(quality->notes.count, MAX_NOTES);
    done->notes = quality->notes.items;
    done->n_unnamed_builds = quality->unnamed_builds.count;
    done->unnamed_builds = quality->unnamed_builds.items;
    SCOPED(buffer_release) Buffer packed = {0};
    proto_append(&packed, &done->base);
    if (packed.failed)
        return error_memory(error);
    uint32_t size = (uint32_t)packed.size;
    fwrite(buffer_text(&packed), 1, size, stdout);
    fwrite(&size, sizeof size, 1, stdout);
    if (fflush(stdout) != 0 || ferror(stdout))
        return error_set(error, -EFBIG, "the answer is larger than %s; ask for less, or use --limit or --format pprof",
                         text_from_bytes(job_limits[JOB_QUERY].output_bytes).text);
    error->message[0] = '\0';
    return 0;
}

int answer_finish_with_figures(const Quality *quality, void (*describe)(const Quality *, Buffer *), Profd__Done *done,
                               Error *error)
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
        profd__quality__gap__init(&gaps[i]);
        gap_pointers[i] = &gaps[i];
        gaps[i].start_ns = quality->gaps.items[i].start_ns;
        gaps[i].end_ns = quality->gaps.items[i].end_ns;
    }
    figures.lost = loss_pointers;
    figures.n_lost = MINIMUM(quality->lost.count, MAX_REASONS);
    for (size_t i = 0; i < figures.n_lost; i++) {
        profd__quality__loss__init(&losses[i]);
        loss_pointers[i] = &losses[i];
        losses[i].reason = quality->lost.items[i].reason;
        losses[i].samples = quality->lost.items[i].samples;
    }

    SCOPED(buffer_release) Buffer summary = {0};
    if (describe)
        describe(quality, &summary);
    Profd__Done full = *done;
    full.quality = &figures;
    full.summary = describe ? (char *)buffer_text(&summary) : done->summary;
    return answer_finish(quality, &full, error);
}

int answer_add_notes(const Profd__QueryJob *job, Quality *quality, Error *error)
{
    SCOPED(strings_release) StringArray later = EXCHANGE(quality->notes, (StringArray){0});
    for (size_t i = 0; i < job->n_notes; i++)
        if (quality_add_note(quality, "%s", job->notes[i]) < 0)
            return error_memory(error);
    ARRAY_EACH(note, &later)
        if (strings_push(&quality->notes, *note) < 0)
            return error_memory(error);
    return 0;
}

int answer_write_report(const Profd__QueryJob *job, Report *report, TableFormat format, int32_t utc_offset_s,
                        Error *error)
{
    int r = answer_add_notes(job, &report->quality, error);
    if (r < 0)
        return r;
    export_report(report, format, utc_offset_s, stdout);
    return answer_finish_with_figures(&report->quality, format == TABLE_TEXT ? NULL : quality_describe_missing,
                                      PLAIN_DONE, error);
}

size_t answer_row_limit(uint32_t asked, TableFormat format)
{
    if (asked)
        return asked;
    return format == TABLE_TEXT ? REPORT_TEXT_ROWS : 0;
}
