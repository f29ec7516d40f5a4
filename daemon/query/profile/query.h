/* A request for a profile -> the profile, with its quality figures and hints. */
#pragma once

#include "query/profile/merge.h"

#define QUERY_MAX_GROUP_LABELS 16

typedef struct Query {
    SelectionRequest selection;
    char *const *group_by;
    size_t group_by_count;
    const ProfileType *type;  /* or NULL for the selector's */
    size_t more_types;        /* that follow it in its array */
    const char *default_type; /* or NULL: for a selector that has none */
    bool takes_several_types;
    bool is_for_pprof;     /* it keeps the labels that pprof's sample types go by */
    bool reads_edges;      /* what estimated stacks were made from: see TYPE_EDGES_SUFFIX */
    bool is_for_call_tree; /* equal stacks may then be apart in the profile */
    bool keeps_all_labels, drops_stacks;
    const char *focus, *ignore; /* may be empty */
    char *const *call_site;     /* what the stacks have to begin with */
    size_t call_site_count;
    ProfileDetail detail;
    bool with_lines; /* for the patterns */
    bool inverts;
    const Slicer *slicer; /* or NULL */
} Query;

/* Checks a list of labels to group by, and appends them without repeats. */
int query_read_groups(char *const *names, size_t count, StringArray *groups, Error *error);

/* -EINVAL if the request is at fault. */
int query_run(const Query *query, PreopenedStore *store, Profile **ret, Error *error);
