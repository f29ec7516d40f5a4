/* The part of a segment's stacks that some items use, with their callers, numbered anew and without holes. */
#pragma once

#include "model/profile.h"
#include "store/database.h"

/* A parent comes before its children, and node 0 is the empty stack. A step is one of the segment's locations. */
typedef struct StackTree {
    PathNode *nodes;
    uint32_t count;
    PathNode *memory; /* that the nodes are in */
} StackTree;

/* A stack's id in the segment is below this. */
uint32_t stack_tree_count(Database *database);

/* Fills a zeroed tree, and changes each item's stack to its node there. Returns whether the database is still sound. */
bool stack_tree_read(Database *database, TallyItems *items, StackTree *tree);
void stack_tree_release(StackTree *tree);

/* Adds the tree's stacks to a table, and changes each item's stack to its path there. 0 or -ENOMEM. */
int stack_tree_graft(const StackTree *tree, PathTable *table, TallyItems *items);

/* Makes the tree the nodes of a table that has none but node 0. Equal paths stay apart, and so the items stay right. */
void stack_tree_move(StackTree *tree, PathTable *table);
