/* Copies stacks from a segment into a profile, with just the locations and names that they use. */
#pragma once

#include "model/profile.h"
#include "store/database.h"

/* Changes each item's stack from the segment's id to the profile's. Failures are the database's. */
void copier_copy(Database *database, TallyItems *items, ProfileDetail detail, Profile *profile);
