/*
 * profctl explain: what was unusual in a range, and why. It is a fixed procedure, which docs/explain.md describes.
 *
 *     1. trends       query/trends.h: each service's totals, step by step, in the range and the hours around it
 *     2. episodes     model/explain/episodes.h: the stretches in which one of those was unlike itself
 *     3. incidents    model/explain/incidents.h: episodes joined into a cause and its effects, ranked by their loss
 *     4. routine      earlier_days.h: an incident that comes at this time of every day is only a note
 *     5. evidence     evidence.h: the function, the cause of a wait, and the processes, from the stacks of that time
 *     6. words        wording.h
 *
 * Only step 5 reads stacks, and only for the few incidents that are told.
 */
#pragma once

#include "model/answer/explanation.h"
#include "query/explain/wording.h"
#include "query/select/selection.h"

#define EXPLAIN_DEFAULT_LIMIT 5
#define EXPLAIN_MOST_INCIDENTS 100

typedef struct ExplainRequest {
    SelectionRequest selection; /* without times, the last day */
    size_t limit;               /* 0 for the default */
    CommandStyle style;
} ExplainRequest;

/* Fills a zeroed explanation. -EINVAL if the request is at fault. */
int explain_run(const ExplainRequest *request, PreopenedStore *store, Explanation *explanation, Error *error);
