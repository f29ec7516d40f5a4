/* Works outwards from the stacks to mark what is needed, and then copies each dictionary in the order of its rows. */
#include "store/read/copier.h"

#include "store/read/merged_locations.h"
#include "store/read/reader.h"

#define NEEDED UINT32_MAX

/* Stepping over this many rows is cheaper than a search. */
#define ROWS_WORTH_SKIPPING 8

/* Reading ahead is limited to these ratios, so that a narrow query does not pay for a large dictionary. */
#define LOCATIONS_PER_ITEM 8
#define ITEMS_PER_FUNCTION 4

/* For each of the segment's ids, an array holds 0, then NEEDED, and in the end the profile's id. */
typedef struct Copier {
    Database *database;
    Profile *profile;
    ProfileDetail detail;
    IdArray functions, strings;
    IdArray files; /* 0, or the profile's id + 1 */
    MergedLocations places;
    IdArray place_ids; /* for each place: the profile's location */
    bool has_places, has_names;
    ARRAY(ProfileFunction) stored_functions;
    SymbolOverlay overlay;
} Copier;

static void copier_release(Copier *copier)
{
    IdArray *tables[] = {&copier->functions, &copier->files, &copier->strings, &copier->place_ids};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        array_release(tables[i]);
    places_release(&copier->places);
    array_release(&copier->stored_functions);
    symbol_overlay_release(&copier->overlay);
}

static void need(Copier *copier, IdArray *table, uint64_t id)
{
    if (id < table->count)
        table->items[id] = NEEDED;
    else
        database_damaged(copier->database);
}

static bool prepare(Copier *copier)
{
    Database *database = copier->database;
    const struct {
        IdArray *table;
        const char *highest;
    } tables[] = {
        {&copier->functions, "SELECT max(id) FROM function"},
        {&copier->files, "SELECT max(id) FROM file"},
        {&copier->strings, "SELECT max(id) FROM string"},
    };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        reader_has_memory(
            database,
            ARRAY_EXTEND(tables[i].table, reader_row_count(database, database_query(database, tables[i].highest))));
    return places_read(&copier->places, database);
}

static bool copy_file(Copier *copier, uint32_t id)
{
    Database *database = copier->database;
    sqlite3_stmt *row =
        database_query(database,
                       "SELECT a.text, b.text, kind, names FROM file CROSS JOIN string a CROSS JOIN string b"
                       " WHERE file.id = ? AND a.id = path AND b.id = build_id",
                       NUMBER(id));
    uint32_t ours;
    if (id >= copier->files.count || !database_row(database, row))
        database_damaged(database);
    else if (reader_has_memory(database, profile_add_file(copier->profile, column_text(row, 0), column_text(row, 1),
                                                          column_id(row, 2), &ours))) {
        copier->files.items[id] = ours + 1;
        reader_has_memory(database, symbol_overlay_add_file(&copier->overlay, id, profile_file(copier->profile, ours),
                                                            column_id(row, 3)));
    }
    return !database->failure;
}

static void find_places(Copier *copier, bool takes_all)
{
    places_find(&copier->places,
                (PlaceRules){copier->detail, takes_all, (uint32_t)copier->functions.count, &copier->overlay});
    copier->has_places = true;
}

static bool copy_files(Copier *copier)
{
    if (!places_count_uses(&copier->places, copier->database))
        return false;
    ARRAY_EACH(place, &copier->places.all) {
        Cursor bytes = places_location(&copier->places, place);
        uint32_t file = place->uses ? (uint32_t)cursor_small_varint(&bytes) : 0;
        if (place->uses && (file >= copier->files.count || !copier->files.items[file]) && !copy_file(copier, file))
            return false;
    }
    return true;
}

/* Which files have symbol files is known only now. That is rare, and then the places are found once more. */
static bool settle_places(Copier *copier)
{
    if (!copier->has_places)
        find_places(copier, false);
    if (!copy_files(copier) || !symbol_overlay_has_any(&copier->overlay))
        return !copier->database->failure;
    find_places(copier, false);
    return copy_files(copier);
}

static bool inspect_locations(Copier *copier)
{
    ARRAY_EACH(place, &copier->places.all) {
        Cursor bytes = places_location(&copier->places, place);
        LocationHead head;
        if (!place->uses || !location_decode_head(&bytes, &head))
            continue;
        symbol_overlay_inspect(&copier->overlay, &head, place->uses);
        for (uint32_t i = 0; i < head.line_count; i++) {
            uint32_t function = location_decode_line(&bytes).function;
            if (!copier->has_names || function >= copier->functions.count)
                need(copier, &copier->functions, function);
        }
    }
    return reader_has_memory(copier->database, symbol_overlay_decide(&copier->overlay));
}

/* Rows of one table, visited by rising id. */
typedef struct RowWalk {
    const char *from_id;
    sqlite3_stmt *rows;
    uint32_t next;
} RowWalk;

static bool walk_to(Database *database, RowWalk *walk, uint32_t id)
{
    if (!walk->rows || id - walk->next > ROWS_WORTH_SKIPPING) {
        walk->rows = database_query(database, walk->from_id, NUMBER(id));
        walk->next = id;
    }
    while (walk->next <= id && database_row(database, walk->rows))
        walk->next++;
    if (walk->next <= id || column_id(walk->rows, 0) != id)
        database_damaged(database);
    return !database->failure;
}

static bool mark_functions(Copier *copier)
{
    Database *database = copier->database;
    RowWalk walk = {.from_id = "SELECT id, name, source FROM function WHERE id >= ?"};
    for (uint32_t id = 0; id < copier->functions.count; id++) {
        if (!copier->functions.items[id])
            continue;
        if (!walk_to(database, &walk, id))
            return false;
        ProfileFunction stored = {column_id(walk.rows, 1),
                                  copier->detail == DETAIL_FUNCTIONS ? 0 : column_id(walk.rows, 2)};
        need(copier, &copier->strings, stored.name);
        need(copier, &copier->strings, stored.source);
        reader_has_memory(database, ARRAY_PUSH(&copier->stored_functions, stored));
    }
    return !database->failure;
}

static bool copy_names(Copier *copier)
{
    Database *database = copier->database;
    Profile *profile = copier->profile;
    if (!mark_functions(copier) ||
        !reader_has_memory(database, interner_reserve(&profile->strings, copier->stored_functions.count)
                                         ?: interner_reserve(&profile->functions, copier->stored_functions.count)))
        return false;
    uint32_t *strings = copier->strings.items;
    RowWalk walk = {.from_id = "SELECT id, text FROM string WHERE id >= ?"};
    for (uint32_t id = 0; id < copier->strings.count; id++)
        if (strings[id] &&
            (!walk_to(database, &walk, id) ||
             !reader_has_memory(database, profile_add_string(profile, column_text(walk.rows, 1), &strings[id]))))
            return false;

    const ProfileFunction *stored = copier->stored_functions.items;
    ARRAY_EACH(function, &copier->functions)
        if (*function) {
            ProfileFunction ours = {strings[stored->name], strings[stored->source]};
            stored++;
            reader_has_memory(database, interner_add(&profile->functions, &ours, sizeof ours, function));
        }
    return copier->has_names = !database->failure;
}

static int copy_location(Copier *copier, const StoredLocation *stored, uint32_t *ret_id)
{
    uint32_t file = copier->files.items[stored->head.file] - 1,
             start = stored->head.offset - stored->head.into_function;
    bool has_address = copier->detail == DETAIL_ADDRESSES;
    ProfileLocation location;
    location.file = file;
    location.offset = has_address ? stored->head.offset : 0;
    location.is_named = true;
    int r = symbol_overlay_find(&copier->overlay, &stored->head, copier->detail, &location);
    if (r)
        return r < 0 ? r : profile_add_location(copier->profile, &location, ret_id);
    if (!stored->head.line_count)
        return profile_add_unnamed(copier->profile, file, has_address ? stored->head.offset : start, start, ret_id);

    location.line_count = stored->head.line_count;
    for (uint32_t i = 0; i < stored->head.line_count; i++)
        location.lines[i] = (ProfileLine){copier->functions.items[stored->lines[i].function],
                                          copier->detail == DETAIL_FUNCTIONS ? 0 : stored->lines[i].line};
    return profile_add_location(copier->profile, &location, ret_id);
}

static bool copy_locations(Copier *copier)
{
    const MergedLocations *places = &copier->places;
    if (!reader_has_memory(copier->database,
                           ARRAY_EXTEND(&copier->place_ids, places->all.count)
                               ?: interner_reserve(&copier->profile->locations, copier->stored_functions.count)))
        return false;
    for (size_t i = 0; i < places->all.count; i++) {
        Cursor bytes = places_location(places, &places->all.items[i]);
        StoredLocation stored;
        if (places->all.items[i].uses && location_decode(&bytes, &stored) &&
            !reader_has_memory(copier->database, copy_location(copier, &stored, &copier->place_ids.items[i])))
            return false;
    }
    return true;
}

/* While errands find out what is needed. With many items that is most, so it is quicker to take all than to wait. */
static void read_ahead(Copier *copier, size_t item_count)
{
    if (copier->detail != DETAIL_FUNCTIONS || copier->places.of_location.count / LOCATIONS_PER_ITEM > item_count)
        return;
    find_places(copier, true);
    if (copier->functions.count <= item_count / ITEMS_PER_FUNCTION) {
        ARRAY_EACH(function, &copier->functions)
            *function = NEEDED;
        copy_names(copier);
    }
    errand_take_back(&copier->places.finding);
}

void copier_copy_apart(Database *database, TallyItems *items, ProfileDetail detail, Profile *profile, PathNodes *tree)
{
    SCOPED(copier_release)
    Copier copier = {.database = database,
                     .profile = profile,
                     .detail = detail,
                     .overlay.symbol_files = database->symbol_files,
                     .overlay.profile = profile};
    size_t item_count = items->count;
    if (!item_count)
        return;
    StackReading *reading = stack_tree_begin(database, items, tree);
    if (prepare(&copier))
        read_ahead(&copier, item_count);
    if (!stack_tree_finish(database, reading) || !places_mark(&copier.places, database, tree) ||
        !settle_places(&copier) || !inspect_locations(&copier) || !(copier.has_names || copy_names(&copier)) ||
        !copy_locations(&copier))
        return;
    const uint32_t *places = copier.places.of_location.items, *ids = copier.place_ids.items;
    for (PathNode *node = tree->items, *end = node + tree->count; ++node < end;)
        node->step = ids[places[node->step] & ~PLACE_IS_USED];
}

void copier_copy(Database *database, TallyItems *items, ProfileDetail detail, Profile *profile)
{
    SCOPED(array_release) PathNodes tree = {0};
    copier_copy_apart(database, items, detail, profile, &tree);
    if (!database->failure)
        reader_has_memory(database, stack_tree_graft(&tree, &profile->stacks, items));
}
