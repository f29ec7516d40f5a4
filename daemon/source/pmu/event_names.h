/* CPU events as users name them. */
#pragma once

#include "source/pmu/units.h"

/* The numbers of events above these are for other sources. */
#define PMU_MAX_EVENTS 12

/* Appends what a name stands for on this machine. -EINVAL if it is no event's. For the loop's thread. */
int event_name_resolve(const char *sysfs, const char *name, PmuTargets *targets, Error *error);

/* Describes a failure to open an event, with its fix. */
int event_explain(const char *sysfs, const char *name, int code, Error *error);

/* Fills an empty table with the names. A failure leaves out only those of libpfm4. */
int event_names_list(const char *sysfs, Table *table, Error *error);
