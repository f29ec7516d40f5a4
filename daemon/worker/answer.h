/* What the answers of a query worker share. Each ends with a Done message, and returns -EINVAL for a faulty request. */
#pragma once

#include "export/table_formats.h"
#include "job.pb-c.h"
#include "query/select/selection.h"

/* It takes NULL. */
SelectionRequest selection_of(const Profd__Selection *selection);

/* Puts what the daemon knows to be missing first, since that may be why an answer is empty. */
int answer_add_notes(const Profd__QueryJob *job, Quality *quality, Error *error);

/* Ends the answer with the quality's notes, and what `done` has already. */
int answer_finish(const Quality *quality, Profd__Done *done, Error *error);

/* The same, with the figures too. `describe` makes the summary, and may be NULL. */
int answer_finish_with_figures(const Quality *quality, void (*describe)(const Quality *, Buffer *), Profd__Done *done,
                               Error *error);

/* Writes a report and ends the answer. */
int answer_write_report(const Profd__QueryJob *job, Report *report, TableFormat format, int32_t utc_offset_s,
                        Error *error);

/* The limit that was asked for, or else the format's own. 0 is none. */
size_t answer_row_limit(uint32_t asked, TableFormat format);

/* These write the files of the format ros2-csv. */
int answer_callback_files(const Profd__QueryJob *job, const SelectionRequest *selection, size_t limit,
                          PreopenedStore *store, Error *error);
int answer_heap_files(const Profd__QueryJob *job, const SelectionRequest *selection, size_t limit,
                      PreopenedStore *store, Error *error);

int answer_spans(const Profd__QueryJob *job, PreopenedStore *store, Error *error);
int answer_query(const Profd__QueryJob *job, PreopenedStore *store, Error *error);
int answer_function(const Profd__QueryJob *job, PreopenedStore *store, Error *error);
int answer_explain(const Profd__QueryJob *job, PreopenedStore *store, Error *error);
int answer_overview(const Profd__QueryJob *job, PreopenedStore *store, Error *error);
int answer_export(const Profd__QueryJob *job, PreopenedStore *store, Error *error);
int answer_diff(const Profd__QueryJob *job, PreopenedStore *store, Error *error);
int answer_series(const Profd__QueryJob *job, PreopenedStore *store, Error *error);
int answer_outbox(const Profd__QueryJob *job, PreopenedStore *store, Error *error);

/* These two write no Done: the first only a StoreFindings, and the second nothing, but fails on a file that it cannot
 * read.
 */
int answer_verify(PreopenedStore *store, Error *error);
int answer_formats(PreopenedStore *store, Error *error);

#define PLAIN_DONE (&(Profd__Done)PROFD__DONE__INIT)
