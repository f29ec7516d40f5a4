/*
 * A segment's locations, less the differences that a profile does not keep: most become just a function in a file, and
 * many the same one. Those that end up equal share a place, so that it is copied once.
 */
#pragma once

#include "base/errand.h"
#include "store/read/reader.h"
#include "store/read/symbol_overlay.h"

/* Marks a location as used. It is above all places. */
#define PLACE_IS_USED (1u << 31)

typedef struct MergedLocation {
    uint32_t start; /* of one of its locations, in the blocks' bytes */
    uint32_t uses;  /* by how many locations, once places_count_uses has been called */
} MergedLocation;

typedef struct PlaceRules {
    ProfileDetail detail;
    bool takes_all; /* and not only the marked locations */
    uint32_t function_count;
    const SymbolOverlay *overlay; /* locations that it may name anew stay apart */
} PlaceRules;

/* A zeroed one is empty. */
typedef struct MergedLocations {
    StoredBlocks blocks; /* all the locations */
    IdArray of_location; /* each one's place, with or without the mark */
    ARRAY(MergedLocation) all;
    Errand finding;
    PlaceRules rules;
    int failure; /* of that: -ENOMEM, or -EBADMSG for damage */
} MergedLocations;

void places_release(MergedLocations *places);

/* Reads the locations. Returns whether the database is still sound, as the others do. */
bool places_read(MergedLocations *places, Database *database);

/* Marks those that the tree uses. */
bool places_mark(MergedLocations *places, Database *database, const PathNodes *tree);

/* Has an errand find the places, instead of any earlier ones. The marks stay. */
void places_find(MergedLocations *places, PlaceRules rules);

/* Waits for that. The marks must be there. */
bool places_count_uses(MergedLocations *places, Database *database);

static inline Cursor places_location(const MergedLocations *places, const MergedLocation *place)
{
    return cursor_over(places->blocks.bytes.bytes + place->start, places->blocks.bytes.size - place->start);
}
