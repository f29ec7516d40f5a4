/* Turns totals that only rise into the points of counters, for things that come and go between two readings. */
#pragma once

#include "base/map.h"
#include "model/counter.h"

#define RATES_MOST_OF_GROUP 8

/* A zeroed one is ready. */
typedef struct Rates {
    Map totals;
    uint64_t since_ns, now_ns; /* of the last reading, or 0; and of this one */
} Rates;

void rates_release(Rates *rates);

/* Begins a reading, and forgets the totals that the last one did not have. */
void rates_begin(Rates *rates, uint64_t now_ns);

typedef struct Rate {
    const char *name, *unit;
    double value;
} Rate;

/* The counters of one thing, such as a cgroup or a disk. Set the first three members. */
typedef struct RateGroup {
    Rates *rates;
    uint64_t identity;
    bool is_newborn; /* its totals were all zero at the last reading */
    Rate found[RATES_MOST_OF_GROUP];
    size_t count;
} RateGroup;

/* `total` is in seconds for UNIT_SHARE. One that is new, or has fallen, gives no rate this time. */
void rate_group_add(RateGroup *group, const char *name, const char *unit, double total);

void rate_group_append(const RateGroup *group, Labels labels, Buffer *events);

/* Finds the number after a word, as in "total=12" or "throttled_usec 12". False if the text is NULL or lacks it. */
bool number_after(const char *text, const char *word, double *ret);

/* Adds the shares of a PSI file's two lines. The second name may be NULL. */
void rate_group_add_stalls(RateGroup *group, const char *text, const char *some_name, const char *full_name);
