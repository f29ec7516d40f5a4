/* Pyroscope's names for types, its selectors and its times, turned into profd's. */
#pragma once

#include "query/select/selector.h"

/* The five parts of an id such as process_cpu:cpu:nanoseconds:cpu:nanoseconds. They point into the type and the unit.
 */
typedef struct TypeId {
    const char *name, *type, *unit, *period_type, *period_unit;
    char text[512];
} TypeId;

TypeId type_id_of(const char *type, const char *unit);

/* Appends the labels that Pyroscope gives every series of a type, such as __profile_type__. */
void type_id_add_labels(const TypeId *id, Buffer *labels);

/* A zeroed one selects everything. */
typedef struct Dialect {
    Selector of_types; /* the matchers on those labels */
    Buffer matchers;   /* the others, as profd writes them, each with a comma */
    bool mentions_recordings;
} Dialect;

void dialect_release(Dialect *dialect);

/* Adds a selector's matchers. An empty text has none. -EINVAL. */
int dialect_add(Dialect *dialect, const char *selector, Error *error);

/* 1, 0, or a failure. */
int dialect_allows(const Dialect *dialect, const TypeId *id, Error *error);

/* Appends profd's selector for a type's id and a selector of Pyroscope's. A foreign id matches nothing. -EINVAL. */
int dialect_translate(const char *type_id, const char *selector, Buffer *out, Error *error);

/* From milliseconds. -EINVAL unless both are set, and in order. */
int dialect_range(int64_t start_ms, int64_t end_ms, int64_t *ret_since_ns, int64_t *ret_until_ns, Error *error);
