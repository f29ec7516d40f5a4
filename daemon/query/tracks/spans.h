/* profctl spans: how long callbacks and functions took. */
#pragma once

#include "query/tracks/tracks.h"

typedef struct SpansRequest {
    SelectionRequest selection;
    size_t limit;       /* on the rows; 0 for none */
    bool is_for_people; /* so the table has fewer columns, and a section for timers */
} SpansRequest;

/*
 * Fills zeroed tracks with those that have whole calls, the longest in all first, and gives a zeroed report all but its
 * table. -EINVAL if the request is at fault.
 */
int spans_open(const SelectionRequest *request, PreopenedStore *store, Tracks *tracks, Report *report, Error *error);

/* Fills a zeroed report with a row for each callback or function. */
int spans_run(const SpansRequest *request, PreopenedStore *store, Report *report, Error *error);

/* Adds the columns that tell tracks apart, or a track's cells for them. */
void spans_add_name_columns(Table *table, const Tracks *tracks);
void spans_add_name_cells(Table *table, const SelectedTrack *track);
