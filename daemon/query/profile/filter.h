/* Choosing samples by their stacks. */
#pragma once

#include "model/profile/profile.h"
#include "query/select/pattern.h"

/* Keeps the samples that have a frame matching `focus` and none matching `ignore`. Either may be NULL. */
int filter_profile(Profile *profile, Pattern *focus, Pattern *ignore, bool with_lines, Error *error);

/* Keeps the samples whose stacks begin with these frames. 0 or -ENOMEM. */
int filter_call_site(Profile *profile, char *const *names, size_t count);
