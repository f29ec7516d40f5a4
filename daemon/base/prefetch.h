/* Loops that jump about in a large array ask for what they will need this many steps on, so that the misses overlap. */
#pragma once

#include "base/macros.h"

#define LOOK_AHEAD 32

/* The index that far on in a loop up to `count`, or down to 0; or else its last one. */
static inline size_t look_ahead(size_t index, size_t count)
{
    return MINIMUM(index + LOOK_AHEAD, count - 1);
}

static inline size_t look_back(size_t index)
{
    return index - MINIMUM(index, LOOK_AHEAD);
}
