/*
 * A level is never added up over time. Of each slice of a query, and of each recording, only one window counts: the
 * last in which the selector finds anything. Where it finds no living process there, it takes one that ended in it,
 * since several of those need not have lived at the same time.
 */
#pragma once

#include "query/select/selection.h"

typedef enum LevelUse {
    LEVEL_UNUSED,
    LEVEL_OF_LIVING,
    LEVEL_OF_ENDED, /* the type resident_at_exit stands in */
} LevelUse;

typedef struct LevelWindow {
    TimeRange range;
    LevelUse use;
    uint32_t ended_series; /* the one that stands in */
} LevelWindow;

/* Set the first two members, and zero the others. */
typedef struct LevelChoice {
    const Selector *selector;
    const Slicer *slicer; /* or NULL */
    Interner slices;
    ARRAY(LevelWindow) windows; /* for each of those */
    Buffer key;
} LevelChoice;

void level_choice_release(LevelChoice *choice);

/* A SegmentVisit, for a pass before the one that reads the samples. The context is a LevelChoice. */
int level_choose(void *context, const SelectedSegment *segment, Error *error);

/* After that pass. */
LevelWindow level_use_of(LevelChoice *choice, const SelectedSegment *segment, const StoredWindow *window);

/* The latest of the chosen, or a zeroed one. */
LevelWindow level_last_window(const LevelChoice *choice);
