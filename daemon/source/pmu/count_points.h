/* The sums of bpf/counts.bpf.c -> a point for each set of labels and each event. */
#pragma once

#include "bpf/events.h"
#include "process/labeler.h"

extern const char *const counted_names[COUNTED_COUNT];

/* An event that took turns on its counter. A zeroed one has nothing. */
typedef struct CountEstimate {
    double value;                    /* for the time in which it had any turn */
    uint64_t enabled_ns, covered_ns; /* all the time, and that */
    uint64_t running_ns;
} CountEstimate;

/* Scales one CPU's reading, and adds it. */
void estimate_add(CountEstimate *estimate, CountReading reading);

/* For all the time. False if it never had a turn, which is not the same as 0. */
bool estimate_total(const CountEstimate *estimate, double *ret);

typedef struct CountPoints {
    bool keeps_pids;
    Labeler labeler;
} CountPoints;

void count_points_release(CountPoints *points);

/* The share of the time that one CPU's event has had its counter, between the last two flushes. */
typedef struct Turns {
    int fd; /* not owned; 0 if the event is not open there */
    CountReading last;
    double share;
} Turns;

typedef ARRAY(Turns) TurnsArray;

typedef struct CountMaps {
    int sums_fd, identities_fd;
    uint32_t generation;     /* that is still being added to */
    const TurnsArray *turns; /* in the order of the program's counters; empty if its sums have their own times */
} CountMaps;

/* Takes the finished entries out of the maps, and appends their points as events. */
void count_points_take(CountPoints *points, CountMaps maps, uint64_t since_ns, uint64_t now_ns, Buffer *events);
