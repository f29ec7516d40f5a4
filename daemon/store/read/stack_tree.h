/* The part of a segment's stacks that some items use, with their callers, numbered anew and without holes. */
#pragma once

#include "model/profile/profile.h"
#include "store/format/database.h"

/* A stack's id in the segment is below this. */
uint32_t stack_tree_count(Database *database);

/*
 * Fills an empty tree, and changes each item's stack to its node there. A parent comes before its children, node 0 is
 * the empty stack, and a step is one of the segment's locations. Returns whether the database is still sound.
 */
bool stack_tree_read(Database *database, TallyItems *items, PathNodes *tree);

/* Adds the tree's stacks to a table, and changes each item's stack to its path there. 0 or -ENOMEM. */
int stack_tree_graft(const PathNodes *tree, PathTable *table, TallyItems *items);
