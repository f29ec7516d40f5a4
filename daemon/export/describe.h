/* The parts of a profile that several formats show to people in the same words. */
#pragma once

#include "base/text.h"
#include "export/export.h"

bool describes_bytes(const Profile *profile);

/* A value in the profile's unit: "1.25 s". */
ShortText describe_value(const Profile *profile, uint64_t value);

/* Of a column of values up to the tree's total. */
int describe_width(const Export *export);

/* Appends one line, without its end: the type, the total and the time range. */
void describe_profile(const Export *export, Buffer *out);

/* Appends the quality figures, a line for each side of a comparison, and then a line for each note; without the last
 * end. */
void describe_quality(const Export *export, Buffer *out);
void describe_sides(const Export *export, Buffer *out);

/* A comparison's rate in the profile's unit, with or without its sign; and a change as a percentage, or "new". */
ShortText describe_rate(const Profile *profile, double rate, bool has_sign);
ShortText describe_ratio(const Change *change);

/* Appends " in 5 min, from ...", unless the range is empty. */
void describe_range(TimeRange range, int32_t utc_offset_s, Buffer *out);

/* Writes that line, the quality figures, and an empty line. */
int describe_heading(const Export *export);

/* Writes "... and 12 more functions" if `count` is past `limit`. */
void describe_omitted(const Export *export, size_t count, size_t limit, const char *what);
