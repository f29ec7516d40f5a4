/* Matches the source lines of two builds, so that code which has only moved in its file is compared with itself. */
#pragma once

#include "model/profile/profile.h"

/* A profile with lines, and what its sums are divided by to give rates. */
typedef struct AlignedSide {
    Profile *profile;
    double divisor;
} AlignedSide;

/*
 * Gives the base's lines the numbers that they most likely have on the compared side. Its stacks can then be read,
 * but no longer added to. `rebuilt` gets each function that is on both sides and not surely of one build, as
 * "NAME FILE". Returns the number of functions whose lines were moved, or -ENOMEM.
 */
ssize_t lines_align(AlignedSide base, AlignedSide compared, Interner *rebuilt);
