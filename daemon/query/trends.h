/* Reads the history's summaries as trends, for explain and for the page's overview. */
#pragma once

#include "model/explain/trends.h"
#include "query/select/selection.h"

typedef struct TrendsRequest {
    TimeRange range;
    size_t most_steps;  /* about; a step is never shorter than a window */
    bool takes_rollups; /* each is then one step */

    /* Then MEASURE_CPU has the scheduler's run time where that is known, and windows with a gap count for nothing. */
    bool is_for_judging;
    const char *subject; /* or NULL for all */
} TrendsRequest;

/* Fills zeroed trends. `quality` gets a note for each segment that is left out. */
int trends_read(const TrendsRequest *request, PreopenedStore *store, Trends *trends, Quality *quality, Error *error);

/* Says for each subject whether a selector that goes only by service_name takes it. */
int trends_select(const Trends *trends, const Selector *selector, bool *is_selected, Error *error);
