/*
 * The flags that go into a Query message as they are. profctl's parser and help, and the gateway's parameters, all
 * come from one table. docs/architecture.md has the steps for adding a flag.
 */
#pragma once

#include <stdbool.h>

#include "profd.pb-c.h"

/* The requests that take a flag. */
typedef enum QueryFlagUse {
    FOR_PROFILE = 1 << 0, /* profctl query and diff, /api/v1/export and /api/v1/diff */
    FOR_TOP = 1 << 1,     /* profctl top */
    FOR_SERIES = 1 << 2,  /* /api/v1/series */
    FOR_SCRAPE = 1 << 3,  /* the route for pprof's scrapers */
    FOR_REPORT = 1 << 4,  /* profctl report, which copies the field into a Report message */
    FOR_LISTS = 1 << 5,   /* profctl spans and ps, likewise */
    FOR_QUERY = 1 << 6,   /* profctl query and /api/v1/export, but no diff */
    FOR_EXPLAIN = 1 << 7, /* profctl explain, which copies the field too */
    FOR_PAGE = 1 << 8,    /* /api/v1/export and /api/v1/diff alone */
} QueryFlagUse;

typedef struct QueryFlag {
    const char *name;        /* such as --focus. The field has _ in place of any further - */
    const char *placeholder; /* of its value in the help; empty for a switch */
    unsigned uses;
    const char *help;
    const char *counted; /* needed for a number, which is at least 1: what it counts, such as "rows" */
} QueryFlag;

#define QUERY_FLAGS_MOST 32

/* In the order of the help. A name may have several lines, for different uses. */
extern const QueryFlag query_flags[];
extern const size_t query_flag_count;

/* Its name in a URL. */
const char *query_flag_parameter(const QueryFlag *flag);

bool query_flag_is_switch(const QueryFlag *flag);

/* Sets the flag's field. A switch needs no text, and any other must outlast the message. False for a bad number. */
bool query_flag_set(const QueryFlag *flag, char *text, Profd__Query *query);

/* The message for that. Its arguments are the name, the text, and `counted`. */
#define QUERY_FLAG_BAD_NUMBER "%s: '%.80s' is no number of %s; give a whole number from 1"
