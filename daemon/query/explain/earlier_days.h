/* Whether an incident comes at the same time of every day, as a nightly backup does. */
#pragma once

#include "model/explain/incidents.h"
#include "query/trends.h"

#define EARLIER_DAYS 7

/* Set the first three members, and zero the others. */
typedef struct EarlierDays {
    PreopenedStore *store;
    const Trends *today;
    TimeRange range; /* of today's trends */
    Trends hours;    /* of all those days, once a long episode has needed them */
    bool has_hours;
} EarlierDays;

typedef struct DayCount {
    unsigned known, alike;
} DayCount;

void earlier_days_release(EarlierDays *days);

/* A day is alike if it had the incident's cause, and also its largest effect on another service. */
int earlier_days_count(EarlierDays *days, const Incident *incident, DayCount *ret, Error *error);

static inline bool is_daily(DayCount count)
{
    return count.alike > 0 && 2 * count.alike > count.known;
}
