/* A profile's sums, or counters' means, for each step of time. */
#pragma once

#include "model/answer/series.h"
#include "query/profile/query.h"

#define SERIES_MAX_STEPS 100000
#define SERIES_MAX_POINTS 1000000

typedef struct SeriesRequest {
    Query query; /* with flags */
    int64_t step_ns, origin_ns;
    size_t limit; /* on the lines; 0 for none */
    bool is_of_counters;
} SeriesRequest;

/*
 * Fills a zeroed set. A window counts whole, as in a query, and is shared out among the steps that it overlaps; so the
 * sums add up to the query's total, and the outer steps may lie outside the range. -EINVAL if the request is at fault.
 */
int series_run(const SeriesRequest *request, PreopenedStore *store, SeriesSet *set, Error *error);
