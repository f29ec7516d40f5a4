/* Reads the events, the spans and the counters of recordings. */
#pragma once

#include "model/answer/timeline.h"
#include "query/select/selection.h"

/* Viewers load about this many, which take some 300 MB as JSON. */
#define TIMELINE_MAX_EVENTS 1000000

/* Fills a zeroed timeline with what overlaps the range. -EINVAL if the request is at fault. */
int timeline_run(const SelectionRequest *request, PreopenedStore *store, Timeline *timeline, Error *error);
