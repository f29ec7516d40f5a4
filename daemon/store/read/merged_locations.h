/*
 * A segment's locations, less the differences that a profile does not keep: most become just a function in a file, and
 * many the same one. Those that end up equal are merged, so that they are copied once.
 *
 * The functions are called in the order in which they stand here. Each returns whether the database is still sound.
 */
#pragma once

#include "store/read/reader.h"
#include "store/read/symbol_overlay.h"

/* Marks a stored location as used. It is above the index of any merged location. */
#define LOCATION_IS_USED (1u << 31)

typedef struct MergedLocation {
    uint32_t start; /* of one of its stored locations, in `bytes` */
    uint32_t uses;  /* how many of those are marked */
} MergedLocation;

typedef struct LocationBlock {
    uint32_t first, size;
} LocationBlock;

/* A zeroed one is empty. */
typedef struct MergedLocations {
    ARRAY(LocationBlock) blocks;
    Buffer bytes;        /* of those, one after another, and less than 4 GiB */
    IdArray of_location; /* for each stored location: its index in `all`, with or without LOCATION_IS_USED */
    ARRAY(MergedLocation) all;
} MergedLocations;

typedef struct LocationMergeRules {
    ProfileDetail detail;
    bool takes_all; /* and not only the marked locations */
    uint32_t function_count;
    const SymbolOverlay *overlay; /* locations that it may name anew stay apart */
} LocationMergeRules;

/* Reads the stored locations. */
bool merged_locations_read(MergedLocations *merged, Database *database);

/* Marks those that the tree uses. */
bool merged_locations_mark(MergedLocations *merged, Database *database, const PathNodes *tree);

/* Fills `all`, in place of what an earlier call put there. The marks stay. */
bool merged_locations_merge(MergedLocations *merged, Database *database, LocationMergeRules rules);

void merged_locations_release(MergedLocations *merged);

/* For location_decode. */
static inline Cursor merged_location_bytes(const MergedLocations *merged, const MergedLocation *location)
{
    return cursor_over(merged->bytes.bytes + location->start, merged->bytes.size - location->start);
}
