/* A profile as people read it: one node for each path of frame texts, under a root frame for each grouping label. */
#pragma once

#include "model/profile/named_paths.h"

/* A parent comes before its children. Node 0 is the root and stands for "none" in links. Children go heaviest first. */
typedef struct CallNode {
    uint32_t parent, name, depth;
    uint32_t first_child, next_sibling;
    Cost self, total;
} CallNode;

typedef struct CallTree {
    Interner names;
    ARRAY(CallNode) nodes;
    IdArray order;     /* all nodes, depth first */
    CallGroups groups; /* heaviest first */
    IdArray node_of;   /* for each sample of a profile that has slices */
    size_t left_out;   /* paths that are summed under CALLTREE_OMITTED */
} CallTree;

typedef struct FunctionCost {
    const char *name;
    Cost self, total; /* a recursive function counts once in a stack */
} FunctionCost;

typedef ARRAY(FunctionCost) FunctionCosts;

#define CALLTREE_OMITTED "[smaller frames]"

/* Past `most_nodes`, the lightest are left out: the totals stay exact, but the groups may not. */
int calltree_build(const Profile *profile, bool with_lines, size_t most_nodes, CallTree *ret);
void calltree_release(CallTree *tree);

static inline const char *calltree_name(const CallTree *tree, uint32_t node)
{
    return interner_key(&tree->names, tree->nodes.items[node].name);
}

/* The node after `node` in a depth-first walk below `top`, or 0. Start with `top` itself. */
uint32_t calltree_next(const CallTree *tree, uint32_t top, uint32_t node);

/* Replaces `path` with the nodes from just below `top` down to `node`. */
int calltree_path(const CallTree *tree, uint32_t top, uint32_t node, IdArray *path);

/* Replaces `costs` with the functions below `top`, by their own cost, highest first. */
int calltree_functions(const CallTree *tree, uint32_t top, FunctionCosts *costs);

/* Replaces `nodes` with those that have a cost of their own, highest first. */
int calltree_leaves(const CallTree *tree, IdArray *nodes);
