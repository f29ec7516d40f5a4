/*
 * Finds the stretches of time in which a trend was unlike itself.
 *
 * No distribution is assumed, since services are steady, periodic, bursty, or all of these. A stretch is compared with
 * the other stretches of the same length: it is unusual if it lies twice as far above their median as the highest of
 * them does. So a job that runs every minute is usual, and so is any swing that the service often makes. In a longer
 * history the one or two highest are passed over, so that an earlier incident does not hide this one.
 */
#pragma once

#include "model/explain/rules.h"
#include "model/explain/trends.h"

/* A stretch is judged only against at least this many other steps. */
#define EPISODE_LEAST_BASE_STEPS 3

typedef struct Episode {
    uint32_t subject, partner;
    Measure measure;
    StepRange steps;
    double seconds;  /* that were collected in them */
    double rate;     /* for a level, its peak */
    double usual;    /* for a level, the one that it rose from */
    double limit;    /* for a size, or 0 */
    double excess;   /* the amount above the usual */
    double loss;     /* the seconds that it lost in the range that was asked about */
    bool was_absent; /* its subject was not there shortly before */
} Episode;

typedef ARRAY(Episode) Episodes;

/* Appends those of all trends that have a part in `asked`. 0 or -ENOMEM. */
int episodes_find(const Trends *trends, StepRange asked, Episodes *episodes);

/* The rise of a size that led up to a step. False if there was none, or no memory. */
bool episode_of_growth_until(const Trends *trends, uint32_t subject, uint32_t step, Episode *ret);

typedef enum Recurrence {
    RECURRENCE_UNKNOWN,
    RECURRENCE_ABSENT,
    RECURRENCE_PRESENT,
} Recurrence;

/* Whether other trends have a rise of at least half the episode's within some time. A want of memory gives unknown. */
Recurrence episode_recurs(const Episode *episode, const char *subject, const Trends *other, TimeRange slot);
