/* The capabilities that collecting needs, checked before they are missed. */
#pragma once

#include "base/array.h"
#include "model/profile_types.h"

/* Fails if nothing could be collected. For each capability whose lack makes profiles worse, appends a problem. */
int privileges_check(SourceSet sources, StringArray *problems, Error *error);
