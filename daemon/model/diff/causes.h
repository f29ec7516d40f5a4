/*
 * The functions that a comparison's changes come from. A function that gets slower often spends that time in an
 * interpreter, a library or many small callees, and so does every caller above it. A cause is the deepest function of
 * the application that has changed with its callees, by more than the causes below it explain.
 */
#pragma once

#include "model/diff/comparison.h"

/* Fills `causes`, largest first, for a comparison that has been judged with callees. 0 or -ENOMEM. */
int comparison_find_causes(Comparison *comparison, bool with_lines);
