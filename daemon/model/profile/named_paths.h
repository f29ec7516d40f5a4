/* Every path of frame texts in a profile, once, with its total: what a call tree is cut from. */
#pragma once

#include "model/profile/calltree.h"

typedef struct NamedPaths {
    PathNodes nodes;    /* a step is one of the tree's names */
    ARRAY(Cost) totals; /* for each node */
    IdArray ends;       /* for each sample: its node */
} NamedPaths;

/* Fills a zeroed one, and adds the names and the groups to `tree`. A group's node is then one of these. */
int named_paths_find(const Profile *profile, bool with_lines, CallTree *tree, NamedPaths *paths);
void named_paths_release(NamedPaths *paths);
