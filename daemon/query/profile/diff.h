/* Two requests for a profile -> their comparison. */
#pragma once

#include "model/diff/comparison.h"
#include "query/profile/query.h"

typedef struct DiffRequest {
    Query query;           /* with flags */
    SelectionRequest base; /* what it leaves out follows from the query's */
    bool is_per_run;
    bool is_raw; /* only the sums are wanted: nothing is judged, and a side may be empty */
} DiffRequest;

/* Fills a zeroed comparison. -EINVAL if the request is at fault. */
int diff_run(const DiffRequest *request, PreopenedStore *store, Comparison *comparison, Error *error);

/* Appends what rose by more than a percentage, if anything did. It fails where a side has no samples to tell by. */
int diff_find_regression(const Comparison *comparison, double percent, Buffer *out, Error *error);
