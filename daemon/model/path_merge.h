/* Makes one node of the equal paths of a tree, all at once. For a large tree that is twice as fast as a PathTable. */
#pragma once

#include "model/path_table.h"

/*
 * In place, and in order of first appearance. Nodes before `first`, which is at least 1, stay and equal no later one.
 * Gives each node's new number in `ids`. 0 or -ENOMEM.
 */
int path_merge(PathNodes *tree, uint32_t first, uint32_t *ids);
