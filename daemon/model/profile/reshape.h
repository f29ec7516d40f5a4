/* Changes to a whole profile's stacks. Each returns 0 or -ENOMEM. */
#pragma once

#include "model/profile/profile.h"

/* Turns each stack round, so that it starts with its leaf. */
int profile_invert(Profile *profile);

/*
 * Leaves each stack only its application's frames, and its notes. One that has none keeps those that say most: see
 * FrameOwner.
 */
int profile_keep_application(Profile *profile);

/* A bit for each line of a location. */
typedef uint64_t LineSet;

/* `hidden` has a set for each location. A stack that loses all its frames becomes MARKER_HIDDEN. */
int profile_hide_frames(Profile *profile, const LineSet *hidden);

/*
 * Cuts the stacks so that at most `most_nodes` paths of names are left, the heaviest. One that was cut ends in a frame
 * called `rest`, and the totals stay exact.
 */
int profile_prune(Profile *profile, size_t most_nodes, const char *rest);

/* Adds the samples of another sliced profile, and its slices after the profile's own. */
int profile_absorb(Profile *profile, const Profile *other);
