#include "model/explain/trends.h"

#include <assert.h>

void trends_release(Trends *trends)
{
    ARRAY_EACH(trend, &trends->all)
        array_release(&trend->points);
    array_release(&trends->all);
    array_release(&trends->subjects);
    array_release(&trends->steps);
    interner_release(&trends->names);
}

/* NULL without memory. */
static Trend *trend_for(Trends *trends, SummaryKey key)
{
    if (key.subject >= trends->subjects.count && ARRAY_EXTEND(&trends->subjects, (size_t)key.subject + 1) < 0)
        return NULL;
    uint32_t *index = &trends->subjects.items[key.subject].trends[key.measure];
    if (!*index) {
        if (ARRAY_PUSH(&trends->all, (Trend){.subject = key.subject, .measure = key.measure}) < 0)
            return NULL;
        *index = (uint32_t)trends->all.count;
    }
    return &trends->all.items[*index - 1];
}

static int close_point(Trend *trend)
{
    TrendPoint point = EXCHANGE(trend->open, (TrendPoint){0});
    return point.amount > 0 ? ARRAY_PUSH(&trend->points, point) : 0;
}

int trends_add(Trends *trends, uint32_t step, const SummaryCells *cells)
{
    ARRAY_EACH(cell, cells) {
        Trend *trend = trend_for(trends, cell->key);
        if (!trend || (trend->open.step < step && close_point(trend) < 0))
            return -ENOMEM;
        TrendPoint *open = &trend->open;
        assert(open->step <= step);
        open->step = step;

        /* A step has the partner of a window that outweighs those before it. */
        float amount = (float)cell->value;
        open->partner = amount > open->amount ? cell->key.partner : open->partner;
        open->amount = measure_is_level(trend->measure) ? amount : open->amount + amount;
    }
    return 0;
}

int trends_finish(Trends *trends)
{
    ARRAY_EACH(trend, &trends->all)
        if (close_point(trend) < 0)
            return -ENOMEM;
    return 0;
}

const Trend *trends_find(const Trends *trends, uint32_t subject, Measure measure)
{
    uint32_t index = subject < trends->subjects.count ? trends->subjects.items[subject].trends[measure] : 0;
    return index ? &trends->all.items[index - 1] : NULL;
}

StepRange trends_steps_in(const Trends *trends, TimeRange range)
{
    size_t first = ARRAY_FIRST_PAST(&trends->steps, step, step->range.end_ns > range.start_ns);
    size_t end = ARRAY_FIRST_PAST(&trends->steps, step, step->range.start_ns >= range.end_ns);
    return (StepRange){(uint32_t)first, (uint32_t)MAXIMUM(first, end)};
}

TimeRange trends_time_of(const Trends *trends, StepRange steps)
{
    assert(steps.first < steps.end && steps.end <= trends->steps.count);
    return (TimeRange){trends->steps.items[steps.first].range.start_ns,
                       trends->steps.items[steps.end - 1].range.end_ns};
}

const TrendPoint *trend_point_at(const Trend *trend, uint32_t step)
{
    size_t index = ARRAY_FIRST_PAST(&trend->points, point, point->step >= step);
    return index < trend->points.count && trend->points.items[index].step == step ? &trend->points.items[index] : NULL;
}

bool trends_have_subject_in(const Trends *trends, uint32_t subject, uint32_t step)
{
    for (Measure measure = 0; measure < MEASURE_COUNT; measure++) {
        const Trend *trend = trends_find(trends, subject, measure);
        if (trend && trend_point_at(trend, step))
            return true;
    }
    return false;
}

void curve_release(Curve *curve)
{
    array_release(&curve->amounts);
    array_release(&curve->seconds);
}

int curve_fill(Curve *curve, const Trends *trends, const Trend *trend)
{
    size_t count = trends->steps.count, next = 0;
    if (ARRAY_EXTEND(&curve->amounts, count + 1) < 0 || ARRAY_EXTEND(&curve->seconds, count + 1) < 0)
        return -ENOMEM;

    SourceId source = measure_source(trend->measure);
    bool is_level = measure_is_level(trend->measure);
    for (size_t i = 0; i < count; i++) {
        const TrendStep *step = &trends->steps.items[i];
        double seconds = is_level && !step->has_sizes ? 0 : step->seconds[source], amount = 0;
        if (next < trend->points.count && trend->points.items[next].step == i)
            amount = trend->points.items[next++].amount;
        curve->amounts.items[i + 1] = curve->amounts.items[i] + (is_level ? amount * seconds : amount);
        curve->seconds.items[i + 1] = curve->seconds.items[i] + seconds;
    }
    return 0;
}
