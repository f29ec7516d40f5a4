/* Every path of frame texts in a profile, once, with its total: what a call tree is cut from. */
#pragma once

#include "model/profile/profile.h"

typedef struct Cost {
    uint64_t value, samples;
} Cost;

static inline void cost_add(Cost *to, Cost more)
{
    to->value += more.value;
    to->samples += more.samples;
}

/* The samples that share their values of the grouping labels; without any, all samples. */
typedef struct CallGroup {
    uint32_t node;   /* its stacks hang below this one */
    uint32_t labels; /* in the profile */
    Cost total;
} CallGroup;

typedef ARRAY(CallGroup) CallGroups;

typedef struct NamedPaths {
    PathNodes nodes;    /* a step is one of the names */
    ARRAY(Cost) totals; /* for each node */
    IdArray ends;       /* for each sample: its node */
} NamedPaths;

/* Fills zeroed paths, and adds to `names` and `groups`. A group's node is one of these paths, and it has no total yet.
 */
int named_paths_find(const Profile *profile, bool with_lines, Interner *names, CallGroups *groups, NamedPaths *paths);
void named_paths_release(NamedPaths *paths);

/* The least total that leaves at most `most` nodes, of which there have to be more. 0 or -ENOMEM. */
int named_paths_least_total(const NamedPaths *paths, size_t most, uint64_t *ret);
