/* What the reports on threads are made of: wakeups and times, summed by some labels. */
#pragma once

#include "model/answer/table.h"
#include "model/counter.h"
#include "query/reports/report.h"

typedef enum ReportedCause {
    BY_TIMER,
    BY_IRQ,
    BY_SOFTIRQ,
    BY_TASK,
    REPORTED_CAUSE_COUNT,
} ReportedCause;

typedef struct ActivityGroup {
    uint32_t labels; /* in the activity's label sets */
    uint64_t wakeups, idle_wakeups, by_cause[REPORTED_CAUSE_COUNT];
    uint32_t top_waker; /* in the activity's wakers */
    uint64_t top_waker_wakeups;
    uint64_t run_ns;
    uint64_t mean_wait_ns, mean_runqueue_ns;        /* see mean_waits.h */
    int64_t wakeups_collected_ns, run_collected_ns; /* in the recordings that have the group; 0 if unknown */
    double rank;                                    /* for the report to set */
} ActivityGroup;

/* Set the first three members, and zero the others. */
typedef struct ThreadActivity {
    const ReportRequest *request;
    const StringArray *by;
    Report *report;

    Interner label_sets, wakers;
    ARRAY(ActivityGroup) groups;
    ActivityGroup all;

    bool has_waits;
    CounterSet counters;
    double battery_watts; /* of all batteries together, while any discharged; or 0 */
} ThreadActivity;

void activity_release(ThreadActivity *activity);

typedef enum ActivitySubject {
    ABOUT_WAKEUPS,
    ABOUT_RUN_TIME,
    ABOUT_BOTH,
} ActivitySubject;

/* Fills the activity, and gives its report the range and the quality of the subject. */
int activity_read(ThreadActivity *activity, ActivitySubject subject, PreopenedStore *store, Error *error);

/* Sorts the groups by falling rank, and keeps those that have one, as far as the request's limit allows. */
void activity_choose_groups(ThreadActivity *activity);

/* 0 without any time. */
double rate_per_second(uint64_t count, int64_t collected_ns);

/* How many CPUs a group kept busy, on average. */
double activity_cpus(const ActivityGroup *group);

/* Adds a cell with the rate of some of a group's wakeups. */
void activity_add_wakeup_rate(ThreadActivity *activity, const ActivityGroup *group, uint64_t count);

/* Adds a note if profd's own timer woke idle CPUs. */
void activity_note_own_wakeups(ThreadActivity *activity);

/* A cell for each label to group by. Without a group, they are blank. */
void activity_add_cells(const ThreadActivity *activity, const ActivityGroup *group, Table *table);

/* Of the counters of one name. */
typedef struct CounterFigures {
    size_t count;
    double sum, highest_mean, highest; /* of their means; the highest of those; and of their points */
} CounterFigures;

/* With a `label`, only those whose value of it starts with `prefix`, and names no part of something, with a slash. */
CounterFigures activity_counter(const ThreadActivity *activity, const char *name, const char *label,
                                const char *prefix);
