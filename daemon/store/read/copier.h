/* Copies stacks from a segment into a profile, with just the files and locations that they use. */
#pragma once

#include "model/profile/profile.h"
#include "store/read/stack_tree.h"

/* Changes each item's stack from the segment's id to the profile's. Failures are the database's. */
void copier_copy(Database *database, TallyItems *items, ProfileDetail detail, Profile *profile);

/* The same, but the stacks go into a zeroed tree of their own, whose steps are the profile's locations. */
void copier_copy_apart(Database *database, TallyItems *items, ProfileDetail detail, Profile *profile, PathNodes *tree);
