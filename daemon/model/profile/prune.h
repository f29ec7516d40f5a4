/* Makes a profile smaller for a format that has stacks and no tree. */
#pragma once

#include "model/profile/profile.h"

/*
 * Cuts the stacks so that at most `most_nodes` paths of names are left, the heaviest. One that was cut ends in a frame
 * called `rest`, and the totals stay exact. Returns 0 or -ENOMEM.
 */
int profile_prune(Profile *profile, size_t most_nodes, const char *rest);
