/*
 * A segment's locations, less the differences that a profile does not keep: most become just a function in a file, and
 * many the same one. Those that end up equal share a place, so that it is copied once.
 */
#pragma once

#include "store/late_names.h"

/* Marks a location as used. It is above all places. */
#define PLACE_IS_USED (1u << 31)

typedef struct Place {
    uint32_t start; /* in the packed bytes */
    uint32_t uses;  /* by how many locations, once places_count_uses has been called */
} Place;

/* A zeroed one is empty. */
typedef struct Places {
    IdArray of_location; /* each one's place, with or without the mark */
    ARRAY(Place) all;
    Buffer packed; /* one location for each */
} Places;

void places_release(Places *places);

/* Makes room for all the locations. Returns whether the database is still sound, as the others do. */
bool places_begin(Places *places, Database *database);

/* Marks those that the tree uses. */
bool places_mark(Places *places, Database *database, const PathNodes *tree);

typedef struct PlaceRules {
    ProfileDetail detail;
    bool takes_all; /* and not only the marked locations */
    uint32_t function_count;
    const LateNames *late; /* locations that it may name anew stay apart */
} PlaceRules;

/* Finds the places, instead of any earlier ones. The marks stay. */
bool places_find(Places *places, Database *database, PlaceRules rules);

/* Once the marks and the places are there. */
bool places_count_uses(Places *places, Database *database);

static inline Cursor places_location(const Places *places, const Place *place)
{
    return cursor_over(places->packed.bytes + place->start, places->packed.size - place->start);
}
