/* Process ids as users type them. */
#pragma once

#include "base/array.h"
#include "base/error.h"

/* Appends one pid or several, separated by commas or by white space as pgrep and pidof print them. */
int pids_parse(const char *text, IdArray *pids, Error *error);
