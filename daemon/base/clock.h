/* Clocks, durations and dates. Monotonic times are unsigned nanoseconds; wall times are signed, since the epoch. */
#pragma once

#include <sys/resource.h>

#include "base/text.h"

#define NS_PER_US ((int64_t)1000)
#define NS_PER_MS (1000 * NS_PER_US)
#define NS_PER_S (1000 * NS_PER_MS)
#define NS_PER_MINUTE (60 * NS_PER_S)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)

uint64_t clock_monotonic_ns(void);
int64_t clock_wall_ns(void);

/* How long the machine has been suspended since it booted. */
int64_t clock_suspended_ns(void);

/* The CPU time of the calling thread. */
uint64_t clock_thread_ns(void);

/* User and system time together. */
uint64_t usage_cpu_ns(const struct rusage *usage);

/* Parses "500ms", "1.5s", "2h30m", "1d" or "2w". Every number needs its unit. At most 100 years. */
int duration_parse(const char *text, int64_t *ret_ns);

/* Three or four digits and a unit: "52.6 ms", "12.30 s". */
ShortText duration_format(int64_t ns);

/* "2026-12-25 03:12:00", in the zone `utc_offset_s` east of UTC. */
ShortText date_format(int64_t wall_ns, int32_t utc_offset_s);

/* "2026-12-25T03:12:00.000Z" */
ShortText date_format_rfc3339(int64_t wall_ns);
