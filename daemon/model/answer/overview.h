/* The first screen of the web page: what each service used, step by step. All its text is printable UTF-8. */
#pragma once

#include "model/explain/trends.h"

typedef enum OverviewLane {
    OVERVIEW_CPU,
    OVERVIEW_WAITING, /* of the reasons that hold a thread up */
    OVERVIEW_MEMORY,  /* a level */
    OVERVIEW_WAKEUPS,
    OVERVIEW_GPU, /* of devices, and not of services */
    OVERVIEW_LANE_COUNT,
} OverviewLane;

/* A service or a GPU. */
typedef struct OverviewRow {
    const char *name;                     /* among those of the trends */
    double *amounts[OVERVIEW_LANE_COUNT]; /* for each step, or NULL if it has none */
    double totals[OVERVIEW_LANE_COUNT];   /* a level's is that of the last step which has sizes */
    double gpu_ns;
    double weight; /* the sum of its shares of the lanes */
} OverviewRow;

typedef struct OverviewMark {
    const char *kind;
    uint32_t subject, step;
    uint64_t count;
} OverviewMark;

/* A zeroed one is empty. */
typedef struct Overview {
    Trends trends;
    ARRAY(OverviewRow) rows;   /* heaviest first, and then by name */
    ARRAY(OverviewMark) marks; /* the gravest kind first */
    Quality quality;
} Overview;

void overview_release(Overview *overview);

/* Makes the rows and the marks of its trends. `is_selected` is for each subject. 0 or -ENOMEM. */
int overview_sum(Overview *overview, const bool *is_selected);

/* The seconds of a step that have data for a lane. */
double overview_seconds(const Overview *overview, OverviewLane lane, size_t step);
