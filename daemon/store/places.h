/*
 * A segment's locations, less the differences that a profile does not keep: most become just a function in a file, and
 * many the same one. Those that end up equal share a place, so that it is copied once.
 */
#pragma once

#include "base/errand.h"
#include "store/late_names.h"
#include "store/reader.h"

/* Marks a location as used. It is above all places. */
#define PLACE_IS_USED (1u << 31)

typedef struct Place {
    uint32_t start; /* of one of its locations, in the blocks' bytes */
    uint32_t uses;  /* by how many locations, once places_count_uses has been called */
} Place;

typedef struct PlaceRules {
    ProfileDetail detail;
    bool takes_all; /* and not only the marked locations */
    uint32_t function_count;
    const LateNames *late; /* locations that it may name anew stay apart */
} PlaceRules;

/* A zeroed one is empty. */
typedef struct Places {
    StoredBlocks blocks; /* all the locations */
    IdArray of_location; /* each one's place, with or without the mark */
    ARRAY(Place) all;
    Errand finding;
    PlaceRules rules;
    int failure; /* of that: -ENOMEM, or -EBADMSG for damage */
} Places;

void places_release(Places *places);

/* Reads the locations. Returns whether the database is still sound, as the others do. */
bool places_read(Places *places, Database *database);

/* Marks those that the tree uses. */
bool places_mark(Places *places, Database *database, const PathNodes *tree);

/* Has an errand find the places, instead of any earlier ones. The marks stay. */
void places_find(Places *places, PlaceRules rules);

/* Waits for that. The marks must be there. */
bool places_count_uses(Places *places, Database *database);

static inline Cursor places_location(const Places *places, const Place *place)
{
    return cursor_over(places->blocks.bytes.bytes + place->start, places->blocks.bytes.size - place->start);
}
