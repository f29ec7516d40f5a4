#include "schema/segment.h"

#include "schema/embed.h"

EMBED(segment_v1, "schema/segment_v1.sql");
EMBED(segment_v2, "schema/segment_v2.sql");

const char *const segment_migrations[SEGMENT_VERSION] = {segment_v1, segment_v2};
