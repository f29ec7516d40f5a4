/*
 * Roll-ups: each is the sum of a run of the history's windows that start in one hour, follow each other without a gap,
 * and share their period and sources. So long ranges are read quickly, and keep their gaps. Both of these work inside
 * the caller's transaction, and their failures are the database's.
 */
#pragma once

#include "store/format/database.h"

/* Rolls up the closed windows that start before `before_ns` and are in no roll-up yet. */
void rollup_make(Database *database, int64_t before_ns);

/* Rolls up every window of the history, open ones too, and leaves only the roll-ups. */
void rollup_thin(Database *database);
