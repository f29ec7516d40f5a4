/* A request for a profile -> the profile, with its quality figures and hints. */
#pragma once

#include "query/selection.h"

#define QUERY_MAX_GROUP_LABELS 16

typedef struct Query {
    SelectionRequest selection;
    char *const *group_by;
    size_t group_by_count;
    bool keeps_all_labels;
    const char *focus, *ignore; /* may be empty */
    ProfileDetail detail;
    bool with_lines; /* for the patterns */
} Query;

/* -EINVAL if the request is at fault. */
int query_run(const Query *query, SealedStore *store, Profile **ret, Error *error);
