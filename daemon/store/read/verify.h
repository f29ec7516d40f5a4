/* Reads all of a segment, as no single query does, to find any damage in it. */
#pragma once

#include "model/profile/profile.h"
#include "store/format/database.h"

/* Fills a new profile with its stacks, each with its samples of all types. Failures are the database's. */
void verify_segment(Database *database, Profile *profile);
