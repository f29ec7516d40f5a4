/* A type of profile: what its samples' values measure. */
#pragma once

#include "model/sources.h"

/* What status counts as one sample of a type's source. */
typedef enum SampleCounting {
    COUNTS_EACH_SAMPLE,
    COUNTS_SAMPLES_WITH_STACKS,
    COUNTS_NOTHING, /* the same occasion is counted elsewhere */
} SampleCounting;

typedef struct ProfileType {
    const char *name, *unit;
    SourceId source;
    SampleCounting counting;
    bool is_level; /* each window has the state at its end, and windows are never added up */
} ProfileType;
