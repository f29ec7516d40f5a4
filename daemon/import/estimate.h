/* Stacks from the costs of calls. */
#pragma once

#include "import/edges.h"

/*
 * Adds the samples of every type, with the import's labels: the edges as they are, and stacks under [estimated]. Every
 * own cost is exact. So is every call's, if the costs add up and nothing recurses; what is guessed is which of a
 * function's callers go with which of its callees.
 */
void estimate_deliver(const Edges *edges);
