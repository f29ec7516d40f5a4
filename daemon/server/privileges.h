/* The capabilities that collecting needs, checked before they are missed. */
#pragma once

#include "base/array.h"
#include "base/error.h"

/* Fails if nothing could be collected. For each capability whose lack makes profiles worse, appends a problem. */
int privileges_check(StringArray *problems, Error *error);
