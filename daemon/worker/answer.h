/* What the answers of a query worker share. Each ends with a Done message, and returns -EINVAL for a faulty request. */
#pragma once

#include "job.pb-c.h"
#include "query/selection.h"

/* It takes NULL. */
SelectionRequest selection_of(const Profd__Selection *selection);

/* Puts what the daemon knows to be missing first, since that may be why an answer is empty. */
int answer_add_notes(const Profd__QueryJob *job, Quality *quality, Error *error);

/* Ends the answer with the quality's notes, and what `done` has already. */
int answer_finish(const Quality *quality, Profd__Done *done, Error *error);

/* The same, with the figures too. `describe` makes the summary, and may be NULL. */
int answer_finish_with_figures(const Quality *quality, void (*describe)(const Quality *, Buffer *), Profd__Done *done,
                               Error *error);

int answer_query(const Profd__QueryJob *job, SealedStore *store, Error *error);
int answer_diff(const Profd__QueryJob *job, SealedStore *store, Error *error);
int answer_series(const Profd__QueryJob *job, SealedStore *store, Error *error);
int answer_outbox(const Profd__QueryJob *job, SealedStore *store, Error *error);

#define PLAIN_DONE (&(Profd__Done)PROFD__DONE__INIT)
