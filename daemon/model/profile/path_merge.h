/* Makes one node of the equal paths of a tree, all at once. For a large tree that is twice as fast as a PathTable. */
#pragma once

#include "model/profile/path_table.h"

/* Of a single step, `first` is that step itself; otherwise they start there in a list. */
typedef struct StepRange {
    uint32_t first, count;
} StepRange;

/* A tree in which each step stands for a line of others, as a location does for its inlined functions. */
typedef struct FoldedTree {
    const PathNode *nodes;
    size_t first, count;     /* the nodes before `first`, which is at least 1, have their paths already */
    const uint8_t *is_used;  /* for each node; or NULL if all are */
    const StepRange *ranges; /* for each step */
    const uint32_t *list;
} FoldedTree;

/*
 * Appends the unfolded paths in order of first appearance; those that `merged` has already equal none of them. Gives
 * each used node's path in `ids`, which has those of the nodes before `first`. 0 or -ENOMEM.
 */
int path_merge(const FoldedTree *tree, PathNodes *merged, uint32_t *ids);
