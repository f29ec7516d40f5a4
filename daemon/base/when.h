/* Points in time as users type them. Those without a zone are local. */
#pragma once

#include "base/error.h"

/*
 * Parses the ends of a range. Either may be NULL, and is then 0. They are: now, 15m (ago), now-1d, today,
 * yesterday [03:12], 03:12[:30] (the latest one), 2026-12-25 [03:12[:30]], RFC 3339, or Unix seconds. The end may
 * also be +1m, after the start. -EINVAL for
 * anything else, for a date that does not exist, and outside the years 1970 to 2261.
 */
int when_parse_range(const char *since, const char *until, int64_t now_ns, int64_t *ret_since_ns, int64_t *ret_until_ns,
                     Error *error);

/* One such time. `flag` names it in a message. */
int when_parse(const char *flag, const char *text, int64_t now_ns, int64_t *ret_ns, Error *error);

int32_t local_utc_offset_s(int64_t wall_ns);
