#include "store/dictionary.h"

#include "base/text.h"
#include "store/chunk.h"

/* A block of locations is rewritten whole when one of its files gets better names. */
#define LOCATIONS_PER_BLOCK 1024

/* Returns whether the key is new. */
static bool add(Dictionary *dictionary, Interner *table, const void *key, size_t size, uint32_t *ret_id)
{
    *ret_id = 0;
    int r = dictionary->scratch.failed ? -ENOMEM : interner_add(table, key, size, ret_id);
    if (r < 0)
        database_fail(dictionary->database, r, "out of memory");
    return r > 0;
}

/* Loads rows whose first column is the id, and whose key is one column of bytes or else all the other columns. */
static void load_table(Dictionary *dictionary, Interner *table, sqlite3_stmt *rows, bool is_bytes)
{
    while (database_row(dictionary->database, rows)) {
        uint32_t numbers[3], id;
        Cursor key = is_bytes ? column_bytes(rows, 1) : cursor_over(numbers, table->key_size);
        for (int i = 0; !is_bytes && i < (int)(table->key_size / sizeof *numbers); i++)
            numbers[i] = column_id(rows, i + 1);
        size_t size = (size_t)(key.end - key.at);
        if ((table->key_size && size != table->key_size) || !add(dictionary, table, key.at, size, &id) ||
            id != column_id(rows, 0))
            database_damaged(dictionary->database);
    }
}

static void load_stacks(Dictionary *dictionary)
{
    Database *database = dictionary->database;
    if (path_table_begin(&dictionary->stacks) < 0)
        database_fail(database, -ENOMEM, "out of memory");
    sqlite3_stmt *rows = database_query(database, "SELECT first_stack, nodes FROM stack_block ORDER BY 1");
    uint32_t id = 1;
    while (database_row(database, rows)) {
        Cursor bytes = column_bytes(rows, 1);
        bytes.failed = column_id(rows, 0) != id;
        for (PathNode node; stack_node_decode(&bytes, id, &node); id++)
            bytes.failed = dictionary_stack(dictionary, node.parent, node.step) != id;
        if (bytes.failed)
            database_damaged(database);
    }
    dictionary->stored_stacks = id;
}

static void load_locations(Dictionary *dictionary)
{
    Database *database = dictionary->database;
    sqlite3_stmt *rows = database_query(database, "SELECT first_location, locations FROM location_block ORDER BY 1");
    while (database_row(database, rows)) {
        Cursor bytes = column_bytes(rows, 1);
        bytes.failed = column_id(rows, 0) != dictionary->locations.count;
        uint32_t id;
        for (StoredLocation location; location_decode(&bytes, &location);)
            bytes.failed = !add(dictionary, &dictionary->locations, (uint32_t[]){location.file, location.offset},
                                sizeof(uint32_t[2]), &id);
        if (bytes.failed)
            database_damaged(database);
    }
    dictionary->stored_locations = dictionary->locations.count;
}

static uint32_t add_string(Dictionary *dictionary, const char *raw)
{
    char text[2 * NAMES_MAX_LENGTH];
    uint32_t id;
    if (add(dictionary, &dictionary->strings, text, text_clean(raw, text, sizeof text), &id))
        database_run(dictionary->database, "INSERT INTO string VALUES (?, ?)", NUMBER(id), TEXT(text));
    return id;
}

void dictionary_load(Dictionary *dictionary, Database *database)
{
    *dictionary = (Dictionary){
        .database = database,
        .files = INTERNER_OF(FileId),
        .functions = INTERNER_OF(uint32_t[2]),
        .locations = INTERNER_OF(uint32_t[2]),
        .series = INTERNER_OF(uint32_t[3]),
    };
    const struct {
        Interner *table;
        const char *sql;
        bool is_bytes;
    } tables[] = {
        {&dictionary->strings, "SELECT id, text FROM string ORDER BY 1", true},
        {&dictionary->files, "SELECT id, identity FROM file ORDER BY 1", true},
        {&dictionary->label_sets, "SELECT id, labels FROM label_set ORDER BY 1", true},
        {&dictionary->functions, "SELECT id, name, source FROM function ORDER BY 1", false},
        {&dictionary->series, "SELECT id, type, unit, label_set FROM series ORDER BY 1", false},
    };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        load_table(dictionary, tables[i].table, database_query(database, tables[i].sql), tables[i].is_bytes);
    load_locations(dictionary);
    load_stacks(dictionary);

    sqlite3_stmt *rows = database_query(database, "SELECT names FROM file ORDER BY id");
    while (database_row(database, rows))
        if (ARRAY_PUSH(&dictionary->file_names, column_id(rows, 0)) < 0)
            database_fail(database, -ENOMEM, "out of memory");
    add_string(dictionary, "");
}

#define ALL_TABLES(dictionary)                                                                                         \
    {                                                                                                                  \
        &(dictionary)->strings, &(dictionary)->files, &(dictionary)->functions, &(dictionary)->locations,              \
            &(dictionary)->label_sets, &(dictionary)->series                                                           \
    }

void dictionary_release(Dictionary *dictionary)
{
    Interner *tables[] = ALL_TABLES(dictionary);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        interner_release(tables[i]);
    path_table_release(&dictionary->stacks);
    buffer_release(&dictionary->new_locations);
    array_release(&dictionary->file_names);
    buffer_release(&dictionary->scratch);
}

size_t dictionary_memory(const Dictionary *dictionary)
{
    const Interner *tables[] = ALL_TABLES(dictionary);
    size_t total = path_table_memory(&dictionary->stacks);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        total += interner_memory(tables[i]);
    return total;
}

static uint32_t add_function(Dictionary *dictionary, const NamedFrame *frame)
{
    uint32_t key[2], id;
    key[0] = add_string(dictionary, frame->function);
    key[1] = add_string(dictionary, frame->source);
    if (add(dictionary, &dictionary->functions, key, sizeof key, &id))
        database_run(dictionary->database, "INSERT INTO function VALUES (?, ?, ?)", NUMBER(id), NUMBER(key[0]),
                     NUMBER(key[1]));
    return id;
}

static void name_location(Dictionary *dictionary, const Names *names, StoredLocation *location)
{
    NamedPlace place;
    names_lookup(names, location->offset, &place);
    location->into_function = location->offset - place.function_start;
    location->line_count = place.count;
    for (uint32_t i = 0; i < place.count; i++)
        location->lines[i] = (ProfileLine){add_function(dictionary, &place.frames[i]), place.frames[i].line};
}

static void store_locations(Dictionary *dictionary, uint32_t first, Buffer *packed)
{
    if (packed->failed)
        database_fail(dictionary->database, -ENOMEM, "out of memory");
    if (packed->size)
        database_run(dictionary->database, "REPLACE INTO location_block VALUES (?, ?)", NUMBER(first),
                     BLOB(packed->bytes, packed->size));
    buffer_truncate(packed, 0);
}

static void flush_locations(Dictionary *dictionary)
{
    store_locations(dictionary, EXCHANGE(dictionary->stored_locations, dictionary->locations.count),
                    &dictionary->new_locations);
}

/* Names the file's locations again in the block that holds location `id`. Returns where the next block starts. */
static uint32_t rename_block(Dictionary *dictionary, uint32_t id, uint32_t file, const Names *names)
{
    Database *database = dictionary->database;
    sqlite3_stmt *row = database_query(
        database,
        "SELECT first_location, locations FROM location_block WHERE first_location <= ? ORDER BY 1 DESC LIMIT 1",
        NUMBER(id));
    if (!database_row(database, row))
        return UINT32_MAX;
    uint32_t first = column_id(row, 0), next = first;
    Cursor bytes = column_bytes(row, 1);
    for (StoredLocation location; location_decode(&bytes, &location); next++) {
        if (location.file == file)
            name_location(dictionary, names, &location);
        location_encode(&location, &dictionary->new_locations);
    }
    sqlite3_reset(row);
    if (bytes.failed || next <= id)
        database_damaged(database);
    store_locations(dictionary, first, &dictionary->new_locations);
    return database->failure ? UINT32_MAX : next;
}

static void set_names_level(Dictionary *dictionary, uint32_t file, const Names *names)
{
    uint32_t build_id = add_string(dictionary, names_build_id(names));
    dictionary->file_names.items[file] = names_level(names);
    database_run(dictionary->database, "UPDATE file SET names = ?, build_id = max(build_id, ?) WHERE id = ?",
                 NUMBER(names_level(names)), NUMBER(build_id), NUMBER(file));
}

void dictionary_improve(Dictionary *dictionary, const CodeFile *file, const Names *names)
{
    uint32_t id;
    if (dictionary->database->failure || !interner_find(&dictionary->files, &file->id, sizeof file->id, &id) ||
        names_level(names) <= dictionary->file_names.items[id])
        return;
    for (uint32_t location = 0; location < dictionary->locations.count;)
        if (*(const uint32_t *)interner_key(&dictionary->locations, location) == id)
            location = rename_block(dictionary, location, id, names);
        else
            location++;
    set_names_level(dictionary, id, names);
}

uint32_t dictionary_file(Dictionary *dictionary, const CodeFile *file, const Names *names)
{
    uint32_t id;
    if (!add(dictionary, &dictionary->files, &file->id, sizeof file->id, &id))
        return id;
    if (ARRAY_PUSH(&dictionary->file_names, names_level(names)) < 0)
        database_fail(dictionary->database, -ENOMEM, "out of memory");
    uint32_t path = add_string(dictionary, file->path), build_id = add_string(dictionary, names_build_id(names));
    database_run(dictionary->database, "INSERT INTO file VALUES (?, ?, ?, ?, ?, ?)", NUMBER(id),
                 BLOB(&file->id, sizeof file->id), NUMBER(file->kind), NUMBER(path), NUMBER(build_id),
                 NUMBER(names_level(names)));
    return id;
}

uint32_t dictionary_location(Dictionary *dictionary, uint32_t file, const Names *names, uint32_t offset)
{
    uint32_t key[] = {file, offset}, id;
    if (!add(dictionary, &dictionary->locations, key, sizeof key, &id) || dictionary->database->failure)
        return id;
    StoredLocation location;
    location.file = file;
    location.offset = offset;
    name_location(dictionary, names, &location);
    location_encode(&location, &dictionary->new_locations);
    if (dictionary->locations.count - dictionary->stored_locations == LOCATIONS_PER_BLOCK)
        flush_locations(dictionary);
    /* After a restart the names may be poorer for a while. The lower level has them improved again. */
    if (names_level(names) < dictionary->file_names.items[file])
        set_names_level(dictionary, file, names);
    return id;
}

uint32_t dictionary_stack(Dictionary *dictionary, uint32_t parent, uint32_t location)
{
    uint32_t id = 0;
    if (dictionary->database->failure || path_table_add(&dictionary->stacks, parent, location, &id) < 0)
        database_fail(dictionary->database, -ENOMEM, "out of memory");
    return id;
}

uint32_t dictionary_series(Dictionary *dictionary, const ProfileType *type, Labels labels)
{
    Buffer *packed = &dictionary->scratch;
    buffer_truncate(packed, 0);
    LABELS_EACH(name, labels) {
        buffer_varint(packed, add_string(dictionary, name));
        buffer_varint(packed, add_string(dictionary, label_value(name)));
    }

    uint32_t key[3], id;
    key[0] = add_string(dictionary, type->name);
    key[1] = add_string(dictionary, type->unit);
    if (add(dictionary, &dictionary->label_sets, packed->bytes, packed->size, &key[2]))
        database_run(dictionary->database, "INSERT INTO label_set VALUES (?, ?)", NUMBER(key[2]),
                     BLOB(packed->bytes, packed->size));
    if (add(dictionary, &dictionary->series, key, sizeof key, &id))
        database_run(dictionary->database, "INSERT INTO series VALUES (?, ?, ?, ?)", NUMBER(id), NUMBER(key[0]),
                     NUMBER(key[1]), NUMBER(key[2]));
    return id;
}

void dictionary_flush(Dictionary *dictionary)
{
    flush_locations(dictionary);
    Buffer *nodes = &dictionary->scratch;
    buffer_truncate(nodes, 0);
    for (uint32_t id = dictionary->stored_stacks; id < dictionary->stacks.nodes.count; id++)
        stack_node_encode(id, dictionary->stacks.nodes.items[id], nodes);
    if (nodes->failed)
        database_fail(dictionary->database, -ENOMEM, "out of memory");
    if (nodes->size)
        database_run(dictionary->database, "INSERT INTO stack_block VALUES (?, ?)", NUMBER(dictionary->stored_stacks),
                     BLOB(nodes->bytes, nodes->size));
    dictionary->stored_stacks = (uint32_t)dictionary->stacks.nodes.count;
}
