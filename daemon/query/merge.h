/* Sums the selected chunks of segments into one profile. */
#pragma once

#include "query/selection.h"

typedef struct Merge {
    Profile *profile;
    const Selector *selector;
    const char *type;
    TimeRange range;
    ProfileDetail detail;
    bool keeps_all_labels; /* otherwise only those in the profile's group_by */

    ARRAY(TimeRange) covered, history; /* by all the windows read, and by those of the continuous history */
    Tally in_segment, in_profile;      /* by the stacks of the segment being read, and by the profile's */
    bool is_widened;                   /* a roll-up that reaches outside the range had to do */
    Interner labels_seen, types_seen;
} Merge;

void merge_release(Merge *merge);

/* A SegmentVisit; the context is a Merge. */
int merge_segment(void *context, const SelectedSegment *segment, Error *error);

/* Gives the profile its samples. */
int merge_finish(Merge *merge);
