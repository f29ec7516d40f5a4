/* profctl spans --each: the calls of several tracks, one at a time. */
#pragma once

#include "query/tracks/tracks.h"

#define CALL_COLUMN_COUNT 5

/* What a call adds to the columns that name its track. */
extern const Column call_columns[CALL_COLUMN_COUNT];

/* `track` is an index among the tracks. It returns false to stop. */
typedef bool (*CallVisit)(void *context, size_t track, const int64_t numbers[CALL_COLUMN_COUNT]);

/* The number of calls that a limit allows, with a note if that is not all. */
size_t calls_choose(const Tracks *tracks, size_t limit, Report *report);

/* Visits the first `count` calls in the order of their ends, holding one window's chunks at a time. */
int calls_each(const Tracks *tracks, size_t count, CallVisit visit, void *context, Error *error);

/* Adds them to the report's table instead. */
int calls_list(const Tracks *tracks, size_t count, Report *report, Error *error);
