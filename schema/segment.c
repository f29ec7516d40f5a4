#include "schema/segment.h"

#include "schema/embed.h"

EMBED(segment_v2, "schema/segment_v2.sql");
EMBED(segment_v3, "schema/segment_v3.sql");

const char *const segment_scripts[SEGMENT_VERSION + 1] = {[2] = segment_v2, [3] = segment_v3};
