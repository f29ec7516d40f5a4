/* The history's summaries along a time axis: for each service and measure, an amount in each step of time. */
#pragma once

#include "model/answer/quality.h"
#include "model/summary.h"

/* One window, or several in a row. */
typedef struct TrendStep {
    TimeRange range;
    float seconds[SOURCE_COUNT]; /* in which each source was collecting */
    bool has_sizes;
} TrendStep;

typedef struct TrendPoint {
    uint32_t step, partner;
    float amount; /* a level's is that at the step's end */
} TrendPoint;

/* A step without a point has the amount 0. */
typedef struct Trend {
    uint32_t subject;
    Measure measure;
    ARRAY(TrendPoint) points; /* by step */
    TrendPoint open;          /* that of the step which is being added to. Here it stays in the cache */
} Trend;

typedef struct TrendSubject {
    uint32_t trends[MEASURE_COUNT]; /* each one's index + 1, or 0 */
} TrendSubject;

/* A zeroed one is empty. */
typedef struct Trends {
    ARRAY(TrendStep) steps; /* in the order of time */
    Interner names;         /* of the subjects */
    ARRAY(TrendSubject) subjects;
    ARRAY(Trend) all;
} Trends;

void trends_release(Trends *trends);

/* Steps are added to in rising order, and then the trends are finished. 0 or -ENOMEM. */
int trends_add(Trends *trends, uint32_t step, const SummaryCells *cells);
int trends_finish(Trends *trends);

/* NULL if it never had an amount. */
const Trend *trends_find(const Trends *trends, uint32_t subject, Measure measure);

static inline const char *trends_name(const Trends *trends, uint32_t subject)
{
    return interner_key(&trends->names, subject);
}

/* Some steps in a row. */
typedef struct StepRange {
    uint32_t first, end;
} StepRange;

/* Those that overlap a time. */
StepRange trends_steps_in(const Trends *trends, TimeRange range);
TimeRange trends_time_of(const Trends *trends, StepRange steps);

/* NULL where it has none. */
const TrendPoint *trend_point_at(const Trend *trend, uint32_t step);

/* Whether a subject has any amount in a step. */
bool trends_have_subject_in(const Trends *trends, uint32_t subject, uint32_t step);

/* A trend spread over all steps, as running sums: item i has the sum of the steps before i. */
typedef struct Curve {
    ARRAY(double) amounts, seconds;
} Curve;

void curve_release(Curve *curve);

/* Replaces the curve. A level's amount is its value times the step's length, so its rate is that value. */
int curve_fill(Curve *curve, const Trends *trends, const Trend *trend);

static inline double curve_amount(const Curve *curve, StepRange steps)
{
    return curve->amounts.items[steps.end] - curve->amounts.items[steps.first];
}

static inline double curve_seconds(const Curve *curve, StepRange steps)
{
    return curve->seconds.items[steps.end] - curve->seconds.items[steps.first];
}

/* The amount in a second, or 0 where nothing was collected. */
static inline double curve_rate(const Curve *curve, StepRange steps)
{
    double seconds = curve_seconds(curve, steps);
    return seconds > 0 ? curve_amount(curve, steps) / seconds : 0;
}

static inline StepRange one_step(uint32_t step)
{
    return (StepRange){step, step + 1};
}

static inline StepRange steps_in_both(StepRange a, StepRange b)
{
    uint32_t first = MAXIMUM(a.first, b.first);
    return (StepRange){first, MAXIMUM(first, MINIMUM(a.end, b.end))};
}

static inline bool steps_overlap(StepRange a, StepRange b)
{
    return a.first < b.end && b.first < a.end;
}
