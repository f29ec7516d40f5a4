#include "schema/segment.h"

#include "schema/embed.h"

EMBED(segment_v1, "schema/segment_v1.sql");

const char *const segment_migrations[SEGMENT_VERSION] = {segment_v1};
