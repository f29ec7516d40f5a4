#include "store/read/merged_locations.h"

/* That of a location which has not been seen. */
#define NO_PLACE 0

/* A first guess, so that they are seldom copied as they grow. */
#define USUAL_LOCATION_BYTES 12
#define MOST_GUESSED_BYTES (16 * MIB)

typedef struct PlainLocation {
    uint32_t file, place;
} PlainLocation;

typedef struct LocationFinder {
    MergedLocations *places;
    PlaceRules rules;
    ARRAY(PlainLocation) plain; /* for each function */
    Interner unnamed;           /* functions, by file and start */
    IdArray unnamed_places;     /* for each of those */
    bool lacks_memory;
} LocationFinder;

static void finder_release(LocationFinder *finder)
{
    array_release(&finder->plain);
    interner_release(&finder->unnamed);
    array_release(&finder->unnamed_places);
}

void places_release(MergedLocations *places)
{
    array_release(&places->of_location);
    array_release(&places->all);
    stored_blocks_release(&places->blocks);
}

bool places_read(MergedLocations *places, Database *database)
{
    /* A location takes at least three bytes. */
    sqlite3_stmt *highest = database_query(database, "SELECT first_location + length(locations) / 3 - 1"
                                                     " FROM location_block ORDER BY first_location DESC LIMIT 1");
    size_t count = reader_row_count(database, highest);
    reader_has_memory(database, ARRAY_EXTEND(&places->of_location, count));
    buffer_reserve(&places->blocks.bytes, MINIMUM(count * USUAL_LOCATION_BYTES, MOST_GUESSED_BYTES));
    sqlite3_stmt *rows = database_query(database, "SELECT first_location, locations FROM location_block ORDER BY 1");
    while (reader_next_block(database, rows, &places->blocks))
        continue;
    return reader_has_memory(database, -places->blocks.bytes.failed);
}

bool places_mark(MergedLocations *places, Database *database, const PathNodes *tree)
{
    const IdArray locations = places->of_location;
    for (const PathNode *node = tree->items, *end = node + tree->count; ++node < end;)
        if (node->step < locations.count)
            locations.items[node->step] |= PLACE_IS_USED;
        else
            database_damaged(database);
    return !database->failure;
}

static uint32_t add_place(LocationFinder *finder, const uint8_t *packed)
{
    MergedLocations *places = finder->places;
    finder->lacks_memory |=
        ARRAY_PUSH(&places->all, (MergedLocation){(uint32_t)(packed - places->blocks.bytes.bytes), 0}) < 0;
    return (uint32_t)places->all.count - 1;
}

static uint32_t place_unnamed(LocationFinder *finder, LocationHead head, const uint8_t *packed)
{
    uint32_t key[] = {head.file, head.offset - head.into_function}, index = 0;
    int r = finder->lacks_memory ? -ENOMEM : interner_add(&finder->unnamed, key, sizeof key, &index);
    if (r > 0)
        r = ARRAY_PUSH(&finder->unnamed_places, add_place(finder, packed));
    finder->lacks_memory |= r < 0;
    return r < 0 ? NO_PLACE : finder->unnamed_places.items[index];
}

static inline uint32_t place_location(LocationFinder *finder, LocationHead head, uint32_t function,
                                      const uint8_t *packed)
{
    if (finder->rules.detail == DETAIL_ADDRESSES || symbol_overlay_may_change(finder->rules.overlay, &head))
        return add_place(finder, packed);
    if (!head.line_count)
        return place_unnamed(finder, head, packed);
    if (head.line_count > 1 || finder->rules.detail != DETAIL_FUNCTIONS || function >= finder->plain.count)
        return add_place(finder, packed);
    PlainLocation *plain = &finder->plain.items[function];
    if (plain->place == NO_PLACE || plain->file != head.file)
        *plain = (PlainLocation){head.file, add_place(finder, packed)};
    return plain->place;
}

static int find(MergedLocations *places)
{
    const PlaceRules rules = places->rules;
    SCOPED(finder_release)
    LocationFinder finder = {.places = places, .rules = rules, .unnamed = INTERNER_OF(uint32_t[2])};
    places->all.count = 0;
    if (ARRAY_PUSH(&places->all, (MergedLocation){0}) < 0 || ARRAY_EXTEND(&finder.plain, rules.function_count) < 0)
        return -ENOMEM;

    uint32_t id = 0, *locations = places->of_location.items, count = (uint32_t)places->of_location.count;
    Cursor rest = cursor_over(places->blocks.bytes.bytes, places->blocks.bytes.size);
    ARRAY_EACH(block, &places->blocks.heads) {
        Cursor bytes = cursor_take(&rest, block->size);
        bytes.failed = block->first != id;
        LocationHead head;
        for (const uint8_t *start = bytes.at; id < count && location_decode_head(&bytes, &head);
             start = bytes.at, id++) {
            uint32_t function = 0, mark = locations[id] & PLACE_IS_USED;
            for (uint32_t i = 0; i < head.line_count; i++)
                function = location_decode_line(&bytes).function;
            locations[id] = mark || rules.takes_all ? mark | place_location(&finder, head, function, start) : NO_PLACE;
        }
        if (bytes.failed)
            return -EBADMSG;
    }
    return finder.lacks_memory ? -ENOMEM : 0;
}

static void run_finding(Errand *errand)
{
    MergedLocations *places = CONTAINER_OF(errand, MergedLocations, finding);
    places->failure = find(places);
}

void places_find(MergedLocations *places, PlaceRules rules)
{
    places->rules = rules;
    places->finding.run = run_finding;
    errand_submit(&places->finding);
}

bool places_count_uses(MergedLocations *places, Database *database)
{
    errands_wait();
    if (!reader_takes_result(database, places->failure))
        return false;
    MergedLocation *all = places->all.items;
    const IdArray locations = places->of_location;
    ARRAY_EACH(place, &locations)
        all[*place & ~PLACE_IS_USED].uses += *place / PLACE_IS_USED;
    if (all[NO_PLACE].uses)
        database_damaged(database);
    return !database->failure;
}
