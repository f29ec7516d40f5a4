/* Applies supplements to the locations that a query reads from one segment, and notes which files lack one. */
#pragma once

#include "store/chunk.h"

typedef struct LateFile {
    const Names *names;
    uint32_t build_id; /* in the profile, or 0 if no debug file can be found for it */
    bool has_lines;    /* then only its places without a name can gain, such as the C code of a stripped Go program */
    uint32_t locations, unnamed, agreeing, disagreeing;
} LateFile;

/* Set the first two. */
typedef struct LateNames {
    Supplements *supplements; /* or NULL */
    Profile *profile;
    ARRAY(LateFile) files; /* by the segment's ids */
} LateNames;

void late_names_release(LateNames *late);

/* For each file, before its locations. 0 or -ENOMEM. */
int late_names_add_file(LateNames *late, uint32_t id, const ProfileFile *file, NamesLevel level);

/* Whether any of those files has a supplement. */
bool late_names_has_any(const LateNames *late);

/* NULL for a location that no debug file can improve. */
static inline LateFile *late_names_file_of(const LateNames *late, const LocationHead *location)
{
    LateFile *file = location->file < late->files.count ? &late->files.items[location->file] : NULL;
    return file && file->build_id && location->offset != FRAME_NO_OFFSET ? file : NULL;
}

/* Whether a location may get new lines. */
static inline bool late_names_may_change(const LateNames *late, const LocationHead *location)
{
    const LateFile *file = late_names_file_of(late, location);
    return file && file->names && !(file->has_lines && location->line_count);
}

/* For each location, which stands for `count` alike if it cannot change. */
void late_names_survey(LateNames *late, const LocationHead *location, uint32_t count);

/* Once, after those. 0 or -ENOMEM. */
int late_names_decide(LateNames *late);

/* Fills in the lines of `ret`. Returns whether the location has new ones, or -ENOMEM. */
int late_names_find(LateNames *late, const LocationHead *location, ProfileDetail detail, ProfileLocation *ret);
