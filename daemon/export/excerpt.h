/* Some samples of one type, as a profile of their own, and the forms in which receivers take those. */
#pragma once

#include "model/profile/profile.h"
#include "model/profile_types.h"

/* Tells senders apart: of the profiles that have the same labels and time, Pyroscope keeps only one. */
#define LABEL_PROFD_ID "profd_id"

typedef struct Excerpt {
    const Profile *profile;
    const TallyItem *samples;
    size_t count;
    const char *type, *unit;
    Labels labels; /* of all the samples, whose own do not count */
    TimeRange range;
    uint64_t period_ns;
} Excerpt;

/* Each appends a message, not compressed, and returns 0 or -ENOMEM. The excerpts are of one profile. */
int excerpt_pack_pprof(const Excerpt *excerpt, Buffer *out);
int excerpts_pack_pyroscope(const Excerpt *excerpts, size_t count, Buffer *out);
int excerpts_pack_otlp(const Excerpt *excerpts, size_t count, Buffer *out);

/* Whether it is CPU time whose every value is a whole number of periods, as that of samples is. */
bool excerpt_counts_periods(const Excerpt *excerpt);

/*
 * Pyroscope puts a whole profile into the step that has its time. Grafana's default step of 15 s would get one and two
 * windows of 10 s in turn, so these are sent as halves, each with half of every stack's value. Writes the excerpt or
 * its halves to `ret`, and returns their number. `room` takes their samples, and is for twice as many as it has.
 */
size_t excerpt_halve(const Excerpt *excerpt, TallyItem *room, Excerpt ret[2]);

/* The same whenever it is sent again. */
void excerpt_identify(const Excerpt *excerpt, uint8_t id[16]);

/* A unit as pprof spells it. */
static inline const char *unit_in_full(const char *unit)
{
    return string_equal(unit, "ns") ? "nanoseconds" : unit;
}

/* The first part of a type's id in Pyroscope. Grafana knows those for CPU time and for memory. */
static inline const char *pyroscope_name_of(const char *type)
{
    return string_equal(type, "cpu") ? "process_cpu" : profile_type_is_memory(type) ? "memory" : type;
}

typedef struct PeriodType {
    const char *type, *unit;
} PeriodType;

/* What samples are drawn by. For the heap it is what Go calls it, so that such profiles merge with Go's. */
static inline PeriodType period_type_of(const char *type, const char *unit)
{
    return profile_type_is_memory(type) ? (PeriodType){"space", "bytes"} : (PeriodType){type, unit_in_full(unit)};
}
