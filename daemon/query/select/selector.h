/* Prometheus's series selectors: cpu{unit="nginx.service",thread=~"worker.*"}. A missing label has the value "". */
#pragma once

#include "base/array.h"
#include "model/labels.h"
#include "query/select/pattern.h"

#define SELECTOR_MAX_MATCHERS 64
#define SELECTOR_MAX_TYPES 16

typedef struct Matcher {
    char *label;
    char *value;
    Pattern *pattern; /* for =~ and !~ */
    bool is_negated;
} Matcher;

typedef struct Selector {
    StringArray types; /* written with commas between them */
    ARRAY(Matcher) matchers;
} Selector;

/* -EINVAL, with the position and what was expected there. */
int selector_parse(const char *text, Selector *ret, Error *error);

/* The same, with Prometheus's escapes such as \n and \u00e9, its quoted label names, and colons in a type. */
int selector_parse_prometheus(const char *text, Selector *ret, Error *error);
void selector_release(Selector *selector);

/* Whether it names the type, or none at all. */
bool selector_allows_type(const Selector *selector, const char *type);

/* Whether all its matchers, if it has any, are of that label. */
bool selector_goes_only_by(const Selector *selector, const char *label);

/* Drops the matchers of the labels for which `is_dropped` is true. */
void selector_drop_labels(Selector *selector, bool (*is_dropped)(const char *label));

/* Drops the matchers of labels that only threads have. */
void selector_drop_thread_labels(Selector *selector);

/* Whether the labels pass all the matchers, or with `only_label` those of that label: 1, 0 or a failure. */
int selector_matches(const Selector *selector, Labels labels, const char *only_label, Error *error);

/*
 * For labels that an = matcher fails only by case, or by being the start of the value: writes the matcher that they
 * would pass, unless `suggestion` has a shorter one.
 */
void selector_suggest(const Selector *selector, Labels labels, char *suggestion, size_t capacity);
