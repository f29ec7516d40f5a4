/* A user's regular expression (PCRE2), with a limit on the work of each match. */
#pragma once

#include "base/error.h"

typedef struct Pattern Pattern;

/* With `is_anchored` it has to match the whole text. -EINVAL if it does not compile. */
int pattern_compile(const char *text, bool is_anchored, Pattern **ret, Error *error);
void pattern_free(Pattern *pattern);
DEFINE_AUTO(Pattern, pattern_free);

/* 1 or 0; -EINVAL past the limit. */
int pattern_matches(Pattern *pattern, const char *text, Error *error);
