/* Reads counters, for profctl counters and for whatever shows them beside other things. */
#pragma once

#include "model/answer/table.h"
#include "model/counter.h"
#include "query/select/selection.h"

#define COUNTERS_MAX_POINTS 2000000

/*
 * Fills a zeroed set for a request that is about threads: its types, and its matchers on their labels, do not count.
 * The counters have none of the labels of a recording. A `name` of NULL takes them all.
 */
int counters_read_beside(const SelectionRequest *request, const char *name, PreopenedStore *store, bool keeps_points,
                         CounterSet *set, Error *error);

/* Fills a zeroed set with the selected counters' points, and a zeroed `quality`. */
int counters_read(const SelectionRequest *request, PreopenedStore *store, bool takes_rollups, CounterSet *set,
                  Quality *quality, Error *error);

/* For a report on one source: fills a zeroed set without points, and gives the report its range and its quality. */
int counters_read_sums(const SelectionRequest *request, SourceId source, PreopenedStore *store, CounterSet *set,
                       Report *report, Error *error);

/* Fills a zeroed report with a row for each counter, or for each point. -EINVAL if the request is at fault. */
int counters_run(const SelectionRequest *request, bool lists_points, PreopenedStore *store, Report *report,
                 Error *error);
