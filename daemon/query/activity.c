#include "query/activity.h"

#include <stdio.h>

#include "query/counters.h"

void activity_release(Activity *activity)
{
    strings_release(&activity->by);
    interner_release(&activity->label_sets);
    interner_release(&activity->wakers);
    array_release(&activity->groups);
    counter_set_release(&activity->counters);
}

/* It lasts until the next call. */
static Group *group_for(Activity *activity, Labels labels)
{
    SCOPED(buffer_release) Buffer key = {0};
    ARRAY_EACH(name, &activity->by)
        labels_add(&key, *name, labels_get(labels, *name));
    uint32_t id;
    if (key.failed || interner_add(&activity->label_sets, buffer_text(&key), key.size, &id) < 0 ||
        ARRAY_EXTEND(&activity->groups, id + 1) < 0)
        return NULL;
    activity->groups.items[id].labels = id;
    return &activity->groups.items[id];
}

static void count_wakeups(Group *group, Labels labels, uint64_t count)
{
    static const char *const causes[] = {
        [BY_TIMER] = "timer", [BY_IRQ] = "irq", [BY_SOFTIRQ] = "softirq", [BY_TASK] = "task"};
    group->wakeups += count;
    group->idle_wakeups += string_equal(labels_get(labels, LABEL_IDLE), "true") ? count : 0;
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        group->by_cause[i] += string_equal(labels_get(labels, LABEL_CAUSE), causes[i]) ? count : 0;
}

static int add_wakeups(Activity *activity, const Profile *profile)
{
    SCOPED(interner_release) Interner pairs = INTERNER_OF(uint32_t[2]);
    SCOPED(array_release) ARRAY(uint64_t) pair_counts = {0};
    ARRAY_EACH(sample, &profile->samples) {
        Labels labels = profile_labels(profile, sample->labels);
        Group *group = group_for(activity, labels);
        uint32_t pair[2] = {group ? group->labels : 0}, id;
        if (!group || interner_add_string(&activity->wakers, labels_get(labels, LABEL_WAKER), &pair[1]) < 0 ||
            interner_add(&pairs, pair, sizeof pair, &id) < 0 || ARRAY_EXTEND(&pair_counts, id + 1) < 0)
            return -ENOMEM;
        count_wakeups(group, labels, sample->value);
        count_wakeups(&activity->all, labels, sample->value);
        if ((pair_counts.items[id] += sample->value) > group->top_waker_wakeups) {
            group->top_waker = pair[1];
            group->top_waker_wakeups = pair_counts.items[id];
        }
    }
    activity->wakeups_collected_ns = profile->collected_ns;
    return 0;
}

/* A profile without stacks is all run time. */
static const char *state_of(const Profile *profile, const TallyItem *sample)
{
    if (!sample->stack)
        return MARKER_RUNNING;
    const ProfileLocation *location = profile_location(profile, profile_node(profile, sample->stack)->step);
    return profile_string(profile, profile_file(profile, location->file)->path);
}

static void count_time(Group *group, const char *state, uint64_t time_ns, bool takes_run_time)
{
    group->run_ns += takes_run_time && string_equal(state, MARKER_RUNNING) ? time_ns : 0;
    group->blocked_ns += string_equal(state, MARKER_BLOCKED) ? time_ns : 0;
    group->runnable_ns += string_equal(state, MARKER_RUNNABLE) ? time_ns : 0;
}

static int add_times(Activity *activity, const Profile *profile, bool takes_run_time)
{
    ARRAY_EACH(sample, &profile->samples) {
        Group *group = group_for(activity, profile_labels(profile, sample->labels));
        if (!group)
            return -ENOMEM;
        count_time(group, state_of(profile, sample), sample->value, takes_run_time);
        count_time(&activity->all, state_of(profile, sample), sample->value, takes_run_time);
    }
    if (takes_run_time)
        activity->run_collected_ns = profile->collected_ns;
    return 0;
}

static int read_type(const SelectionRequest *request, const ProfileType *type, SealedStore *store, Profile **ret,
                     Error *error)
{
    Query query = {.selection = *request,
                   .type = type,
                   .keeps_all_labels = true,
                   .drops_stacks = type != &profile_type_thread_time,
                   .focus = "",
                   .ignore = ""};
    return query_run(&query, store, ret, error);
}

/* Times have none of the labels of wakeups, so they cannot be selected or grouped by those. */
static int goes_by_wakeups(const SelectionRequest *request, const StringArray *by, Error *error)
{
    SCOPED(selector_release) Selector selector = {0};
    int r = selector_parse(request->selector, &selector, error);
    ARRAY_EACH(matcher, &selector.matchers)
        r |= label_is_of_wakeups(matcher->label);
    ARRAY_EACH(name, by)
        r |= label_is_of_wakeups(*name);
    return r;
}

int activity_read(const SelectionRequest *request, SealedStore *store, bool is_about_wakeups, Activity *activity,
                  Report *report, Error *error)
{
    AUTO(profile_free) Profile *wakeups = NULL;
    AUTO(profile_free) Profile *times = NULL;
    AUTO(profile_free) Profile *cpu = NULL;
    int r = read_type(request, &profile_type_wakeups, store, &wakeups, error);
    if (r < 0 || (r = read_type(request, &profile_type_thread_time, store, &times, error)) < 0 ||
        (r = read_type(request, &profile_type_cpu, store, &cpu, error)) < 0 ||
        (r = counters_read_beside(request, store, false, &activity->counters, error)) < 0 ||
        (r = goes_by_wakeups(request, &activity->by, error)) < 0)
        return r;
    bool has_times = activity->has_waits = r == 0;
    if (!has_times && !is_about_wakeups)
        return error_set(error, -EINVAL,
                         "only wakeups have a cause, a waker and idle; use profctl report wakeups for those");

    /* Exact times are missing just when the machine is busiest, and then samples are the better guide. */
    bool uses_samples = !is_about_wakeups && cpu->collected_ns - cpu->collected_ns / 10 > times->collected_ns;
    if (add_wakeups(activity, wakeups) < 0 || (has_times && add_times(activity, times, !uses_samples) < 0) ||
        (uses_samples && add_times(activity, cpu, true) < 0))
        return error_memory(error);

    Profile *main = is_about_wakeups ? wakeups : uses_samples ? cpu : times;
    report->range = main->range;
    report->collected_ns = main->collected_ns;
    report->quality = EXCHANGE(main->quality, (Quality){0});
    if (uses_samples &&
        quality_add_note(
            &report->quality,
            "CPU time is estimated from samples, since the source wakeups, which measures it, was off or resting") < 0)
        return error_memory(error);
    return 0;
}

static int by_rank(const void *left, const void *right)
{
    const Group *a = left, *b = right;
    return COMPARE(b->rank, a->rank) ?: COMPARE(b->wakeups, a->wakeups) ?: COMPARE(a->labels, b->labels);
}

void activity_sort(Activity *activity)
{
    ARRAY_SORT(&activity->groups, by_rank);
}

void activity_add_columns(const Activity *activity, Table *table)
{
    ARRAY_EACH(name, &activity->by) {
        Column column = {.kind = COLUMN_TEXT};
        snprintf(column.name, sizeof column.name, "%s", *name);
        table_add_columns(table, &column, 1);
    }
}

void activity_add_cells(const Activity *activity, const Group *group, Table *table)
{
    if (!group)
        return table_blanks(table, activity->by.count);
    Labels labels = {interner_key(&activity->label_sets, group->labels),
                     interner_key_size(&activity->label_sets, group->labels)};
    ARRAY_EACH(name, &activity->by)
        table_text(table, labels_get(labels, *name));
}

CounterFigures activity_counter(const Activity *activity, const char *name, const char *label, const char *prefix)
{
    CounterFigures figures = {0};
    for (uint32_t id = 0; id < activity->counters.sums.count; id++) {
        const PointSum *sum = &activity->counters.sums.items[id];
        Counter counter = counter_set_at(&activity->counters, id);
        const char *value = label ? labels_get(counter.labels, label) : "";
        if (!sum->duration_ns || !string_equal(counter.name, name) ||
            (label && (!string_after(value, prefix) || strchr(value, '/'))))
            continue;
        double mean = point_sum_mean(sum).value;
        figures.highest_mean = figures.count ? MAXIMUM(figures.highest_mean, mean) : mean;
        figures.highest = figures.count ? MAXIMUM(figures.highest, sum->most) : sum->most;
        figures.sum += mean;
        figures.count++;
    }
    return figures;
}
