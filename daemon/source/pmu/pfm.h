/* libpfm4, which knows the events of each CPU model. Its tables are large, so it is loaded only once it is needed. */
#pragma once

#include <linux/perf_event.h>

#include "base/error.h"
#include "model/answer/table.h"

/* For one thread. -EINVAL for a name that it does not know. */
int pfm_encode(const char *name, struct perf_event_attr *ret, Error *error);

/* Adds a row of name, kind and description for each event of this machine's CPUs. */
int pfm_list(Table *table, Error *error);
