/* Works outwards from the stacks to mark what is needed, and then copies each dictionary in the order of its rows. */
#include "store/copier.h"

#include "store/chunk.h"
#include "store/late_names.h"
#include "store/reader.h"

#define NEEDED UINT32_MAX

/* Stepping over this many rows is cheaper than a search. */
#define ROWS_WORTH_SKIPPING 8

typedef struct PlainLocation {
    uint32_t file, place; /* the segment's file + 1, and the place of a kept location there */
} PlainLocation;

/* For each of the segment's ids, an array holds 0, then NEEDED, and in the end the profile's id. */
typedef struct Copier {
    Database *database;
    Profile *profile;
    ProfileDetail detail;
    PathNodes *stacks;
    IdArray functions, strings;
    IdArray files;              /* 0, or the profile's id + 1 */
    IdArray locations;          /* 0, then NEEDED, and then its place among the kept ones */
    Buffer packed_locations;    /* the kept ones: those that are needed and that may differ in the profile */
    IdArray kept_ids;           /* for each of those: the profile's id */
    ARRAY(PlainLocation) plain; /* for each function */
    Interner unnamed;           /* functions, by file and start */
    IdArray unnamed_places;     /* for each of those: its place among the kept ones */
    ARRAY(ProfileFunction) stored_functions;
    LateNames late;
} Copier;

static void copier_release(Copier *copier)
{
    IdArray *tables[] = {&copier->locations, &copier->functions, &copier->files,
                         &copier->strings,   &copier->kept_ids,  &copier->unnamed_places};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        array_release(tables[i]);
    buffer_release(&copier->packed_locations);
    array_release(&copier->plain);
    interner_release(&copier->unnamed);
    array_release(&copier->stored_functions);
    late_names_release(&copier->late);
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
        {&copier->locations, "SELECT first_location + length(locations) / 3 - 1 FROM location_block"
                             " ORDER BY first_location DESC LIMIT 1"},
        {&copier->functions, "SELECT max(id) FROM function"},
        {&copier->files, "SELECT max(id) FROM file"},
        {&copier->strings, "SELECT max(id) FROM string"},
    };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        reader_has_memory(
            database,
            ARRAY_EXTEND(tables[i].table, reader_row_count(database, database_query(database, tables[i].highest))));
    return reader_has_memory(database, ARRAY_EXTEND(&copier->plain, copier->functions.count));
}

static bool mark_stacks(Copier *copier, TallyItems *items)
{
    if (!stack_tree_read(copier->database, items, copier->stacks))
        return false;
    IdArray locations = copier->locations;
    for (const PathNode *node = copier->stacks->items, *end = node + copier->stacks->count; ++node < end;)
        need(copier, &locations, node->step);
    return !copier->database->failure;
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
        reader_has_memory(
            database, late_names_add_file(&copier->late, id, profile_file(copier->profile, ours), column_id(row, 3)));
    }
    return !database->failure;
}

/* Returns its place. */
static uint32_t keep_location(Copier *copier, const uint8_t *packed, size_t size)
{
    buffer_append(&copier->packed_locations, packed, size);
    Cursor bytes = cursor_over(packed, size);
    StoredLocation location;
    bool is_whole = location_decode(&bytes, &location);
    for (uint32_t i = 0; is_whole && i < location.head.line_count; i++)
        need(copier, &copier->functions, location.lines[i].function);
    reader_has_memory(copier->database, ARRAY_PUSH(&copier->kept_ids, 0));
    return (uint32_t)copier->kept_ids.count - 1;
}

static uint32_t place_unnamed(Copier *copier, uint32_t file, uint32_t start, const uint8_t *packed, size_t size)
{
    uint32_t key[] = {file, start}, index;
    int r = interner_add(&copier->unnamed, key, sizeof key, &index);
    if (r > 0)
        r = ARRAY_PUSH(&copier->unnamed_places, keep_location(copier, packed, size));
    return reader_has_memory(copier->database, r) ? copier->unnamed_places.items[index] : 0;
}

/* Most locations become just a function in a file, and many the same one. */
static inline uint32_t place_location(Copier *copier, LocationHead head, uint32_t function, const uint8_t *packed,
                                      size_t size)
{
    if (UNLIKELY(head.file >= copier->files.count || !copier->files.items[head.file]) && !copy_file(copier, head.file))
        return 0;
    if (late_names_survey(&copier->late, head) || copier->detail == DETAIL_ADDRESSES)
        return keep_location(copier, packed, size);
    if (!head.line_count)
        return place_unnamed(copier, head.file, head.offset - head.into_function, packed, size);
    if (head.line_count > 1 || copier->detail != DETAIL_FUNCTIONS || function >= copier->plain.count)
        return keep_location(copier, packed, size);
    PlainLocation *plain = &copier->plain.items[function];
    if (plain->file != head.file + 1)
        *plain = (PlainLocation){head.file + 1, keep_location(copier, packed, size)};
    return plain->place;
}

static bool mark_locations(Copier *copier)
{
    Database *database = copier->database;
    uint32_t id = 0, *locations = copier->locations.items, count = (uint32_t)copier->locations.count;
    sqlite3_stmt *rows = database_query(database, "SELECT first_location, locations FROM location_block ORDER BY 1");
    while (database_row(database, rows)) {
        Cursor bytes = column_bytes(rows, 1);
        bytes.failed = column_id(rows, 0) != id;
        LocationHead head;
        for (const uint8_t *start = bytes.at; id < count && location_decode_head(&bytes, &head);
             start = bytes.at, id++) {
            uint32_t function = 0;
            for (uint32_t i = 0; i < head.line_count; i++)
                function = location_decode_line(&bytes).function;
            if (locations[id])
                locations[id] = place_location(copier, head, function, start, (size_t)(bytes.at - start));
        }
        if (bytes.failed)
            database_damaged(database);
    }
    for (; id < count; id++)
        if (locations[id])
            database_damaged(database);
    return reader_has_memory(database, copier->packed_locations.failed ? -ENOMEM : late_names_decide(&copier->late));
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
    uint32_t *strings = copier->strings.items;
    RowWalk walk = {.from_id = "SELECT id, text FROM string WHERE id >= ?"};
    for (uint32_t id = 0; id < copier->strings.count; id++)
        if (strings[id] && (!walk_to(database, &walk, id) ||
                            !reader_has_memory(database, profile_add_string(copier->profile, column_text(walk.rows, 1),
                                                                            &strings[id]))))
            return false;

    const ProfileFunction *stored = copier->stored_functions.items;
    ARRAY_EACH(function, &copier->functions)
        if (*function) {
            ProfileFunction ours = {strings[stored->name], strings[stored->source]};
            stored++;
            reader_has_memory(database, interner_add(&copier->profile->functions, &ours, sizeof ours, function));
        }
    return !database->failure;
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
    int r = late_names_find(&copier->late, &stored->head, copier->detail, &location);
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
    Cursor bytes = cursor_over(copier->packed_locations.bytes, copier->packed_locations.size);
    uint32_t *id = copier->kept_ids.items;
    for (StoredLocation stored; location_decode(&bytes, &stored); id++)
        if (!reader_has_memory(copier->database, copy_location(copier, &stored, id)))
            return false;
    return true;
}

void copier_copy_apart(Database *database, TallyItems *items, ProfileDetail detail, Profile *profile, PathNodes *tree)
{
    SCOPED(copier_release)
    Copier copier = {.database = database,
                     .profile = profile,
                     .detail = detail,
                     .stacks = tree,
                     .unnamed = INTERNER_OF(uint32_t[2]),
                     .late.supplements = database->supplements,
                     .late.profile = profile};
    if (!items->count || !prepare(&copier) || !mark_stacks(&copier, items) || !mark_locations(&copier) ||
        !mark_functions(&copier) || !copy_names(&copier) || !copy_locations(&copier))
        return;
    const uint32_t *places = copier.locations.items, *ids = copier.kept_ids.items;
    for (PathNode *node = tree->items, *end = node + tree->count; ++node < end;)
        node->step = ids[places[node->step]];
}

void copier_copy(Database *database, TallyItems *items, ProfileDetail detail, Profile *profile)
{
    SCOPED(array_release) PathNodes tree = {0};
    copier_copy_apart(database, items, detail, profile, &tree);
    if (!database->failure)
        reader_has_memory(database, stack_tree_graft(&tree, &profile->stacks, items));
}
