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
