/* Applies supplements to the locations that a query reads from one segment, and notes which files lack one. */
#pragma once

#include "store/chunk.h"

typedef struct LateFile {
    const Names *names;
    uint32_t build_id; /* in the profile, or 0 if the file has all that a debug file gives */
    uint32_t locations, unnamed, agreeing, disagreeing;
} LateFile;

/* Set the first two. */
typedef struct LateNames {
    Supplements *supplements; /* or NULL */
    Profile *profile;
    ARRAY(LateFile) files; /* by the segment's ids */
} LateNames;

void late_names_release(LateNames *late);

/* These are called in this order: for each file, for each location, and once. Each gives 0 or -ENOMEM. */
int late_names_add_file(LateNames *late, uint32_t id, const ProfileFile *file, NamesLevel level);
void late_names_survey(LateNames *late, const StoredLocation *location);
int late_names_decide(LateNames *late);

/* Fills in the lines of `ret`. Returns whether the location has new ones, or -ENOMEM. */
int late_names_find(LateNames *late, const StoredLocation *location, ProfileDetail detail, ProfileLocation *ret);
