/* The calls of Pyroscope's querier. Each takes its request, and appends its packed response to `out`. */
#pragma once

#include "gateway/ask.h"
#include "pyroscope.pb-c.h"

typedef int QuerierCall(const void *request, Deadline deadline, Buffer *out, Error *error);

/* What there is. */
QuerierCall querier_profile_types, querier_label_names, querier_label_values, querier_series, querier_stats;

/* The data. */
QuerierCall querier_select_series, querier_select_stacks, querier_select_profile, querier_diff;
