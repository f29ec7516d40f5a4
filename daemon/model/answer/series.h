/* Lines over time: a value for each step that has data. */
#pragma once

#include "base/interner.h"
#include "model/answer/quality.h"
#include "model/counter.h"

typedef struct SeriesLine {
    uint32_t counter; /* its name, unit and labels, in the set's */
    double *values;   /* for each step; NaN where a counter was not measured */
} SeriesLine;

/* A zeroed one is empty. */
typedef struct SeriesSet {
    int64_t step_ns;
    bool is_level; /* a profile's values are states, and no sums over their steps */
    ARRAY(int64_t) ends_ns, collected_ns;
    Interner counters; /* packed */
    ARRAY(SeriesLine) lines;
    Quality quality;
} SeriesSet;

void series_set_release(SeriesSet *set);

/* Adds a line of zeroes, once the steps are known, and returns its values; NULL without memory. */
double *series_set_add(SeriesSet *set, const Counter *counter);

static inline Counter series_set_counter(const SeriesSet *set, const SeriesLine *line)
{
    return counter_unpack(interner_key(&set->counters, line->counter),
                          interner_key_size(&set->counters, line->counter));
}
