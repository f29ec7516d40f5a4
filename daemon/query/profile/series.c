#include "query/profile/series.h"

#include <math.h>

#include "base/clock.h"
#include "base/saturate.h"
#include "query/counters.h"
#include "query/profile/filter.h"

#define MAX_STEP_NS (3650 * NS_PER_DAY)

/* Step N starts N steps after the origin, which lies within a step before the epoch. */
typedef struct Steps {
    Slicer slicer;
    int64_t step_ns, origin_ns;
    int64_t first;
    IdArray index_of; /* for each step from the first: its index in the set + 1, or 0 if it has no data */
} Steps;

static void steps_release(Steps *steps)
{
    array_release(&steps->index_of);
}

static int64_t step_at(const Steps *steps, int64_t time_ns)
{
    return (int64_t)(((__int128)time_ns - steps->origin_ns) / steps->step_ns);
}

static int64_t last_step(const Steps *steps, TimeRange range)
{
    return step_at(steps, MAXIMUM(range.end_ns - 1, range.start_ns));
}

static int64_t step_end_ns(const Steps *steps, int64_t step)
{
    return (int64_t)MINIMUM((__int128)steps->origin_ns + (__int128)(step + 1) * steps->step_ns, INT64_MAX);
}

#define STEPS_EACH(step, steps, range)                                                                                 \
    for (int64_t step = step_at(steps, (range).start_ns); step <= last_step(steps, range); step++)

/* The windows within one step are summed at once. */
static TimeRange step_or_window(const Slicer *slicer, TimeRange window)
{
    const Steps *steps = CONTAINER_OF(slicer, const Steps, slicer);
    int64_t step = step_at(steps, window.start_ns);
    if (step != last_step(steps, window))
        return window;
    return (TimeRange){step_end_ns(steps, step - 1), step_end_ns(steps, step)};
}

static uint64_t part_until(TimeRange range, uint64_t amount, int64_t time_ns)
{
    if (time_ns >= range.end_ns)
        return amount;
    return (uint64_t)((unsigned __int128)amount * (uint64_t)(time_ns - range.start_ns) /
                      (uint64_t)(range.end_ns - range.start_ns));
}

/* A step's share of an amount that is spread over a range. The shares are whole, and add up exactly. */
static uint64_t part_in(const Steps *steps, int64_t step, TimeRange range, uint64_t amount)
{
    int64_t start_ns = step_end_ns(steps, step - 1);
    return part_until(range, amount, step_end_ns(steps, step)) -
           (start_ns > range.start_ns ? part_until(range, amount, start_ns) : 0);
}

static size_t index_of(const Steps *steps, int64_t step)
{
    return steps->index_of.items[step - steps->first] - 1;
}

typedef ARRAY(Slice) Stretches;

/* Gives the set the steps that the stretches touch. */
static int lay_out(Steps *steps, const Stretches *stretches, SeriesSet *set, Error *error)
{
    int64_t last = 0;
    steps->first = INT64_MAX;
    ARRAY_EACH(stretch, stretches) {
        steps->first = MINIMUM(steps->first, step_at(steps, stretch->range.start_ns));
        last = MAXIMUM(last, last_step(steps, stretch->range));
    }
    if (!stretches->count)
        return 0;
    if (last - steps->first >= SERIES_MAX_STEPS)
        return error_set(error, -EINVAL, "that is more than %d steps; ask for a longer step or less time",
                         SERIES_MAX_STEPS);
    if (ARRAY_EXTEND(&steps->index_of, (size_t)(last - steps->first + 1)) < 0)
        return error_memory(error);
    ARRAY_EACH(stretch, stretches)
        STEPS_EACH(step, steps, stretch->range)
            steps->index_of.items[step - steps->first] = 1;
    for (int64_t step = steps->first; step <= last; step++) {
        uint32_t *index = &steps->index_of.items[step - steps->first];
        if (*index && ARRAY_PUSH(&set->ends_ns, step_end_ns(steps, step)) < 0)
            return error_memory(error);
        *index = *index ? (uint32_t)set->ends_ns.count : 0;
    }
    return ARRAY_EXTEND(&set->collected_ns, set->ends_ns.count) < 0 ? error_memory(error) : 0;
}

static int check_size(const SeriesSet *set, size_t lines, Error *error)
{
    if (lines * set->ends_ns.count <= SERIES_MAX_POINTS)
        return 0;
    return error_set(error, -EINVAL,
                     "%zu lines of %zu steps are more than %d points; set a limit, group by less, or use a longer step",
                     lines, set->ends_ns.count, SERIES_MAX_POINTS);
}

typedef struct SeriesGroup {
    uint32_t id;
    uint64_t total;
} SeriesGroup;

/* A profile's label sets, without their slices. */
typedef struct Grouping {
    Interner labels;
    IdArray group_of;
    ARRAY(SeriesGroup) groups;
    ARRAY(double *) values_of; /* for each group; NULL past the limit */
} Grouping;

static void grouping_release(Grouping *grouping)
{
    interner_release(&grouping->labels);
    array_release(&grouping->group_of);
    array_release(&grouping->groups);
    array_release(&grouping->values_of);
}

static int by_total(const void *left, const void *right)
{
    const SeriesGroup *a = left, *b = right;
    return COMPARE(b->total, a->total) ?: COMPARE(a->id, b->id);
}

static int find_groups(const Profile *profile, Grouping *grouping)
{
    SCOPED(buffer_release) Buffer labels = {0};
    if (ARRAY_EXTEND(&grouping->group_of, profile->label_sets.count) < 0)
        return -ENOMEM;
    ARRAY_EACH(sample, &profile->samples) {
        uint32_t *known = &grouping->group_of.items[sample->labels], id;
        if (!*known) {
            buffer_clear(&labels);
            ARRAY_EACH(name, &profile->group_by)
                labels_add(&labels, *name, labels_get(profile_labels(profile, sample->labels), *name));
            if (labels.failed || interner_add(&grouping->labels, buffer_text(&labels), labels.size, &id) < 0 ||
                (id == grouping->groups.count && ARRAY_PUSH(&grouping->groups, (SeriesGroup){id, 0}) < 0))
                return -ENOMEM;
            *known = id + 1;
        }
        grouping->groups.items[*known - 1].total += sample->value;
    }
    ARRAY_SORT(&grouping->groups, by_total);
    return ARRAY_EXTEND(&grouping->values_of, grouping->groups.count);
}

/* A slice counts if its source was collecting, or delivered something all the same. */
static int list_slices(const Profile *profile, Stretches *stretches)
{
    AUTO(free) bool *has_samples = calloc(profile->slices.count + 1, sizeof *has_samples);
    if (!has_samples)
        return -ENOMEM;
    ARRAY_EACH(sample, &profile->samples)
        has_samples[profile->slice_of.items[sample->labels]] = true;
    ARRAY_EACH(slice, &profile->slices)
        if ((slice->collected_ns || has_samples[slice - profile->slices.items]) && ARRAY_PUSH(stretches, *slice) < 0)
            return -ENOMEM;
    return 0;
}

typedef ARRAY(const Slice *) SlicePointers;

/* A step has the level of the last slice that reaches into it, undivided. */
static int find_last_slices(const Profile *profile, const Steps *steps, const SeriesSet *set, SlicePointers *last)
{
    if (ARRAY_EXTEND(last, set->ends_ns.count) < 0)
        return -ENOMEM;
    ARRAY_EACH(slice, &profile->slices) {
        if (!slice->collected_ns)
            continue;
        STEPS_EACH(step, steps, slice->range) {
            const Slice **known = &last->items[index_of(steps, step)];
            if (!*known || (*known)->range.end_ns < slice->range.end_ns)
                *known = slice;
        }
    }
    return 0;
}

static int add_values(const Profile *profile, const Steps *steps, const Grouping *grouping, const SeriesSet *set)
{
    SCOPED(array_release) SlicePointers last = {0};
    if (profile->is_level && find_last_slices(profile, steps, set, &last) < 0)
        return -ENOMEM;
    ARRAY_EACH(sample, &profile->samples) {
        double *values = grouping->values_of.items[grouping->group_of.items[sample->labels] - 1];
        const Slice *slice = &profile->slices.items[profile->slice_of.items[sample->labels]];
        if (!values)
            continue;
        STEPS_EACH(step, steps, slice->range) {
            size_t index = index_of(steps, step);
            if (!profile->is_level)
                values[index] += (double)part_in(steps, step, slice->range, sample->value);
            else if (last.items[index] && last.items[index]->range.end_ns == slice->range.end_ns)
                values[index] += (double)sample->value;
        }
    }
    return 0;
}

static int sum_profile(const SeriesRequest *request, Steps *steps, PreopenedStore *store, SeriesSet *set, Error *error)
{
    AUTO(profile_free) Profile *profile = NULL;
    SCOPED(grouping_release) Grouping grouping = {0};
    SCOPED(array_release) Stretches stretches = {0};
    Query query = request->query;
    query.slicer = &steps->slicer;
    query.drops_stacks = !flags_filter_stacks(query.flags);
    int r = query_run(&query, store, &profile, error);
    if (r < 0)
        return r;
    set->quality = EXCHANGE(profile->quality, (Quality){0});
    if (find_groups(profile, &grouping) < 0 || list_slices(profile, &stretches) < 0)
        return error_memory(error);
    grouping.groups.count = MINIMUM(grouping.groups.count, request->limit ?: SIZE_MAX);
    r = lay_out(steps, &stretches, set, error);
    if (r < 0)
        return r;
    r = check_size(set, grouping.groups.count, error);
    if (r < 0)
        return r;

    ARRAY_EACH(slice, &stretches)
        STEPS_EACH(step, steps, slice->range)
            saturate_add(
                &set->collected_ns.items[index_of(steps, step)],
                (int64_t)part_in(steps, step, slice->range, profile->is_untimed ? 0 : (uint64_t)slice->collected_ns));
    ARRAY_EACH(group, &grouping.groups) {
        Counter line = {profile_string(profile, profile->type),
                        profile_string(profile, profile->unit),
                        {interner_key(&grouping.labels, group->id), interner_key_size(&grouping.labels, group->id)}};
        grouping.values_of.items[group->id] = series_set_add(set, &line);
        if (!grouping.values_of.items[group->id])
            return error_memory(error);
    }
    set->is_level = profile->is_level;
    return add_values(profile, steps, &grouping, set) < 0 ? error_memory(error) : 0;
}

static TimeRange range_of_point(Point point)
{
    return (TimeRange){point.start_ns, point.start_ns + point.duration_ns};
}

static int by_counter(const void *left, const void *right)
{
    return COMPARE(((const CounterPoint *)left)->counter, ((const CounterPoint *)right)->counter);
}

/* Adds the line of the counter that `*at` has, and moves that past its points. */
static int add_means(const Steps *steps, const CounterSet *counters, size_t *at, SeriesSet *set)
{
    const CounterPoint *points = counters->points.items;
    uint32_t id = points[*at].counter;
    Counter counter = counter_set_at(counters, id);
    AUTO(free) int64_t *measured_ns = calloc(set->ends_ns.count + 1, sizeof *measured_ns);
    double *values = series_set_add(set, &counter);
    if (!values || !measured_ns)
        return -ENOMEM;
    for (; *at < counters->points.count && points[*at].counter == id; ++*at) {
        Point point = points[*at].point;
        STEPS_EACH(step, steps, range_of_point(point)) {
            int64_t part_ns = (int64_t)part_in(steps, step, range_of_point(point), (uint64_t)point.duration_ns);
            values[index_of(steps, step)] += point.value * (double)part_ns;
            measured_ns[index_of(steps, step)] += part_ns;
        }
    }
    for (size_t i = 0; i < set->ends_ns.count; i++) {
        values[i] = measured_ns[i] ? values[i] / (double)measured_ns[i] : NAN;
        set->collected_ns.items[i] = MAXIMUM(set->collected_ns.items[i], measured_ns[i]);
    }
    return 0;
}

static int average_counters(const SeriesRequest *request, Steps *steps, PreopenedStore *store, SeriesSet *set,
                            Error *error)
{
    SCOPED(counter_set_release) CounterSet counters = {0};
    SCOPED(array_release) Stretches stretches = {0};
    int r =
        counters_read(&request->query.selection, store, steps->slicer.takes_rollups, &counters, &set->quality, error);
    if (r < 0)
        return r;
    ARRAY_EACH(found, &counters.points)
        if (ARRAY_PUSH(&stretches, (Slice){.range = range_of_point(found->point)}) < 0)
            return error_memory(error);
    size_t lines = MINIMUM(counters.counters.count, request->limit ?: SIZE_MAX);
    r = lay_out(steps, &stretches, set, error);
    if (r < 0)
        return r;
    r = check_size(set, lines, error);
    if (r < 0)
        return r;
    ARRAY_SORT(&counters.points, by_counter);
    for (size_t at = 0; at < counters.points.count && set->lines.count < lines;)
        if (add_means(steps, &counters, &at, set) < 0)
            return error_memory(error);
    return 0;
}

int series_run(const SeriesRequest *request, PreopenedStore *store, SeriesSet *set, Error *error)
{
    int64_t step_ns = request->step_ns;
    set->step_ns = step_ns;
    if (step_ns < NS_PER_MS || step_ns > MAX_STEP_NS || request->origin_ns < 0)
        return error_set(error, -EINVAL, "a series needs a step from 1ms to ten years");
    SCOPED(steps_release)
    Steps steps = {.slicer = {step_or_window, step_ns >= NS_PER_HOUR},
                   .step_ns = step_ns,
                   .origin_ns = request->origin_ns % step_ns - step_ns};
    if (request->is_of_counters)
        return average_counters(request, &steps, store, set, error);
    return sum_profile(request, &steps, store, set, error);
}
