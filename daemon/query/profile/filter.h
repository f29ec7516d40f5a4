/* The flags of a query that choose samples by their stacks. */
#pragma once

#include "model/profile/profile.h"
#include "profd.pb-c.h"
#include "query/select/pattern.h"

/* Whether any of them is given, so that a query needs the stacks even where only sums are shown. */
bool flags_filter_stacks(const Profd__Query *flags);

typedef struct StackFilter {
    const Profd__Query *flags;
    Pattern *focus, *ignore, *hide; /* NULL where the flag is not given */
} StackFilter;

/* Fills a zeroed filter, before the store is read. -EINVAL for a bad regular expression. */
int stack_filter_compile(const Profd__Query *flags, StackFilter *filter, Error *error);
void stack_filter_release(StackFilter *filter);

/*
 * Keeps the samples that have a frame matching `focus`, none matching `ignore`, and begin with the call site.
 * One node of a stack holds several frames where functions were inlined. The roots that --by adds are not there yet.
 */
int stack_filter_apply(const StackFilter *filter, Profile *profile, Error *error);

/* Drops the frames that match `hide`. */
int stack_filter_hide(const StackFilter *filter, Profile *profile, Error *error);

/* The note for an answer from which the filter has removed every sample. */
const char *stack_filter_why_none_pass(const StackFilter *filter);
