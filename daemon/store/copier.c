/* Works outwards from the stacks to mark what is needed, and then copies each dictionary in the order of its rows. */
#include "store/copier.h"

#include "store/chunk.h"
#include "store/late_names.h"
#include "store/reader.h"

#define NEEDED UINT32_MAX

/* Stepping over this many rows is cheaper than a search. */
#define ROWS_WORTH_SKIPPING 8

/* Most locations become just a function in a file, and many the same one. */
typedef struct PlainLocation {
    uint32_t file, id; /* the segment's file + 1, and the profile's location */
} PlainLocation;

/* For each of the segment's ids, an array holds 0, then NEEDED, and in the end the profile's id. */
typedef struct Copier {
    Database *database;
    Profile *profile;
    ProfileDetail detail;
    StackTree *stacks;
    IdArray locations, functions, files, strings;
    Buffer packed_locations; /* the needed ones */
    ARRAY(ProfileFunction) stored_functions;
    ARRAY(PlainLocation) plain; /* for each function */
    Interner unnamed;           /* functions, by file and start */
    IdArray unnamed_ids;
    LateNames late;
} Copier;

static void copier_release(Copier *copier)
{
    IdArray *tables[] = {&copier->locations, &copier->functions, &copier->files, &copier->strings};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        array_release(tables[i]);
    buffer_release(&copier->packed_locations);
    array_release(&copier->stored_functions);
    array_release(&copier->plain);
    interner_release(&copier->unnamed);
    array_release(&copier->unnamed_ids);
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
    return !database->failure;
}

static bool mark_stacks(Copier *copier, TallyItems *items)
{
    if (!stack_tree_read(copier->database, items, copier->stacks))
        return false;
    for (uint32_t id = 1; id < copier->stacks->count; id++)
        need(copier, &copier->locations, copier->stacks->nodes[id].step);
    return !copier->database->failure;
}

static bool mark_locations(Copier *copier)
{
    Database *database = copier->database;
    uint32_t id = 0;
    sqlite3_stmt *rows = database_query(database, "SELECT first_location, locations FROM location_block ORDER BY 1");
    while (database_row(database, rows)) {
        Cursor bytes = column_bytes(rows, 1);
        bytes.failed = column_id(rows, 0) != id;
        StoredLocation location;
        for (const uint8_t *start = bytes.at; location_decode(&bytes, &location); start = bytes.at, id++) {
            if (id >= copier->locations.count || !copier->locations.items[id])
                continue;
            buffer_append(&copier->packed_locations, start, (size_t)(bytes.at - start));
            need(copier, &copier->files, location.file);
            for (uint32_t i = 0; i < location.line_count; i++)
                need(copier, &copier->functions, location.lines[i].function);
        }
        if (bytes.failed)
            database_damaged(database);
    }
    return reader_has_memory(database, -copier->packed_locations.failed);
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

static bool copy_files(Copier *copier)
{
    Database *database = copier->database;
    RowWalk walk = {.from_id = "SELECT file.id, a.text, b.text, kind, names FROM file CROSS JOIN string a"
                               " CROSS JOIN string b WHERE file.id >= ? AND a.id = path AND b.id = build_id"};
    for (uint32_t id = 0; id < copier->files.count; id++)
        if (copier->files.items[id] && walk_to(database, &walk, id) &&
            reader_has_memory(database,
                              profile_add_file(copier->profile, column_text(walk.rows, 1), column_text(walk.rows, 2),
                                               column_id(walk.rows, 3), &copier->files.items[id])))
            reader_has_memory(database, late_names_add_file(&copier->late, id,
                                                            profile_file(copier->profile, copier->files.items[id]),
                                                            column_id(walk.rows, 4)));
    return !database->failure;
}

static bool survey_locations(Copier *copier)
{
    Cursor bytes = cursor_over(copier->packed_locations.bytes, copier->packed_locations.size);
    for (StoredLocation stored; copier->late.files.count && location_decode(&bytes, &stored);)
        late_names_survey(&copier->late, &stored);
    return reader_has_memory(copier->database, late_names_decide(&copier->late));
}

/* Many locations share it, and making its name takes longer than finding it. */
static int copy_unnamed_function(Copier *copier, uint32_t file, uint32_t start, uint32_t *ret_id)
{
    uint32_t key[] = {file, start}, index;
    int r = interner_add(&copier->unnamed, key, sizeof key, &index);
    if (r == 0)
        *ret_id = copier->unnamed_ids.items[index];
    if (r > 0 && (r = profile_add_unnamed(copier->profile, file, start, start, ret_id)) >= 0)
        r = ARRAY_PUSH(&copier->unnamed_ids, *ret_id);
    return r;
}

static int copy_location(Copier *copier, const StoredLocation *stored, uint32_t *ret_id)
{
    uint32_t file = copier->files.items[stored->file], start = stored->offset - stored->into_function;
    bool has_address = copier->detail == DETAIL_ADDRESSES;
    ProfileLocation location;
    location.file = file;
    location.offset = has_address ? stored->offset : 0;
    location.is_named = true;
    int r = late_names_find(&copier->late, stored, copier->detail, &location);
    if (r)
        return r < 0 ? r : profile_add_location(copier->profile, &location, ret_id);
    if (!stored->line_count)
        return has_address ? profile_add_unnamed(copier->profile, file, stored->offset, start, ret_id)
                           : copy_unnamed_function(copier, file, start, ret_id);

    bool is_plain = copier->detail == DETAIL_FUNCTIONS && stored->line_count == 1;
    PlainLocation *plain = &copier->plain.items[stored->lines[0].function];
    if (is_plain && plain->file == stored->file + 1) {
        *ret_id = plain->id;
        return 0;
    }

    location.line_count = stored->line_count;
    for (uint32_t i = 0; i < stored->line_count; i++)
        location.lines[i] = (ProfileLine){copier->functions.items[stored->lines[i].function],
                                          copier->detail == DETAIL_FUNCTIONS ? 0 : stored->lines[i].line};
    r = profile_add_location(copier->profile, &location, ret_id);
    if (is_plain)
        *plain = (PlainLocation){stored->file + 1, *ret_id};
    return r;
}

static bool copy_locations(Copier *copier)
{
    Cursor bytes = cursor_over(copier->packed_locations.bytes, copier->packed_locations.size);
    StoredLocation stored = {0};
    reader_has_memory(copier->database, ARRAY_EXTEND(&copier->plain, copier->functions.count));
    ARRAY_EACH(location, &copier->locations) {
        if (!*location)
            continue;
        if (!location_decode(&bytes, &stored))
            database_damaged(copier->database);
        if (copier->database->failure || !reader_has_memory(copier->database, copy_location(copier, &stored, location)))
            return false;
    }
    return true;
}

void copier_copy_apart(Database *database, TallyItems *items, ProfileDetail detail, Profile *profile, StackTree *tree)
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
        !mark_functions(&copier) || !copy_names(&copier) || !copy_files(&copier) || !survey_locations(&copier) ||
        !copy_locations(&copier))
        return;
    for (uint32_t id = 1; id < tree->count; id++)
        tree->nodes[id].step = copier.locations.items[tree->nodes[id].step];
}

void copier_copy(Database *database, TallyItems *items, ProfileDetail detail, Profile *profile)
{
    SCOPED(stack_tree_release) StackTree tree = {0};
    copier_copy_apart(database, items, detail, profile, &tree);
    if (!database->failure)
        reader_has_memory(database, stack_tree_graft(&tree, &profile->stacks, items));
}
