/*
 * Numbers the paths of a tree in order of first appearance, so that a parent comes before its children. Node 0 is the
 * empty path. Most nodes are added right after their parent: those are found there, and take no room in the hash table.
 */
#pragma once

#include "base/array.h"

/* In a table of stacks, the step is a location. */
typedef struct PathNode {
    uint32_t parent, step;
} PathNode;

typedef ARRAY(PathNode) PathNodes;

typedef struct PathTable {
    PathNodes nodes;
    uint32_t *slots; /* ids, or 0 when free */
    size_t slot_count, hashed;
} PathTable;

/* Adds node 0 to a zeroed table. */
int path_table_begin(PathTable *table);
void path_table_release(PathTable *table);
size_t path_table_memory(const PathTable *table);

/* Takes these nodes, if there are any, in place of its own. A path may be there twice; adding it then finds either. */
void path_table_adopt(PathTable *table, PathNodes *nodes);

int path_table_add_elsewhere(PathTable *table, PathNode node, uint32_t *ret_id);

/* Returns 1 if the node is new, 0 if it was known, or -ENOMEM. */
static inline int path_table_add(PathTable *table, uint32_t parent, uint32_t step, uint32_t *ret_id)
{
    uint32_t next = parent + 1;
    if (next == table->nodes.count) {
        *ret_id = next;
        return next == UINT32_MAX || ARRAY_PUSH(&table->nodes, (PathNode){parent, step}) < 0 ? -ENOMEM : 1;
    }
    if (table->nodes.items[next].parent != parent || table->nodes.items[next].step != step)
        return path_table_add_elsewhere(table, (PathNode){parent, step}, ret_id);
    *ret_id = next;
    return 0;
}

/*
 * Adds nodes `first` to `count` of another tree, and gives each one's path in `ids`, which has those of the nodes
 * before `first` and is otherwise zeroed. Faster than adding them one by one. 0 or -ENOMEM.
 */
int path_table_graft(PathTable *table, const PathNode *tree, size_t first, size_t count, uint32_t *ids);
