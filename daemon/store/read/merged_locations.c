#include "store/read/merged_locations.h"

/* The index of a stored location that has not been merged. */
#define NOT_MERGED 0

/* A first guess, so that the bytes are seldom copied as they grow. */
#define USUAL_LOCATION_BYTES 12
#define MOST_GUESSED_BYTES (16 * MIB)

/* The merged location that is just a function, without inlined calls, in the file where that was last met. */
typedef struct PlainLocation {
    uint32_t file, index;
} PlainLocation;

typedef struct LocationMerger {
    MergedLocations *merged;
    LocationMergeRules rules;
    ARRAY(PlainLocation) plain; /* for each function */
    Interner unnamed;           /* functions, by file and start */
    IdArray unnamed_indexes;    /* for each of those */
    bool lacks_memory;
} LocationMerger;

static void merger_release(LocationMerger *merger)
{
    array_release(&merger->plain);
    interner_release(&merger->unnamed);
    array_release(&merger->unnamed_indexes);
}

void merged_locations_release(MergedLocations *merged)
{
    array_release(&merged->blocks);
    buffer_release(&merged->bytes);
    array_release(&merged->of_location);
    array_release(&merged->all);
}

static int add_block(MergedLocations *merged, uint32_t first, Cursor bytes)
{
    LocationBlock block = {first, (uint32_t)(bytes.end - bytes.at)};
    buffer_append(&merged->bytes, bytes.at, block.size);
    if (merged->bytes.failed || merged->bytes.size > UINT32_MAX)
        return -ENOMEM;
    return ARRAY_PUSH(&merged->blocks, block);
}

bool merged_locations_read(MergedLocations *merged, Database *database)
{
    /* A location takes at least three bytes. */
    sqlite3_stmt *highest = database_query(database, "SELECT first_location + length(locations) / 3 - 1"
                                                     " FROM location_block ORDER BY first_location DESC LIMIT 1");
    size_t count = reader_row_count(database, highest);
    buffer_reserve(&merged->bytes, MINIMUM(count * USUAL_LOCATION_BYTES, MOST_GUESSED_BYTES));
    if (merged->bytes.failed || ARRAY_EXTEND(&merged->of_location, count) < 0)
        return reader_has_memory(database, -ENOMEM);

    sqlite3_stmt *rows = database_query(database, "SELECT first_location, locations FROM location_block ORDER BY 1");
    while (database_row(database, rows))
        reader_has_memory(database, add_block(merged, column_id(rows, 0), column_bytes(rows, 1)));
    return !database->failure;
}

bool merged_locations_mark(MergedLocations *merged, Database *database, const PathNodes *tree)
{
    const IdArray locations = merged->of_location;
    for (size_t id = 1; id < tree->count; id++) {
        uint32_t location = tree->items[id].step;
        if (location < locations.count)
            locations.items[location] |= LOCATION_IS_USED;
        else
            database_damaged(database);
    }
    return !database->failure;
}

/* This and the next two return the index of the merged location for the stored one that starts at `packed`. */
static uint32_t keep_apart(LocationMerger *merger, const uint8_t *packed)
{
    MergedLocations *merged = merger->merged;
    if (ARRAY_PUSH(&merged->all, (MergedLocation){.start = (uint32_t)(packed - merged->bytes.bytes)}) < 0)
        merger->lacks_memory = true;
    return (uint32_t)merged->all.count - 1;
}

static uint32_t merge_unnamed(LocationMerger *merger, LocationHead head, const uint8_t *packed)
{
    if (merger->lacks_memory)
        return NOT_MERGED;

    uint32_t key[] = {head.file, head.offset - head.into_function}, id = 0;
    int r = interner_add(&merger->unnamed, key, sizeof key, &id);
    if (r > 0)
        r = ARRAY_PUSH(&merger->unnamed_indexes, keep_apart(merger, packed));
    if (r < 0) {
        merger->lacks_memory = true;
        return NOT_MERGED;
    }
    return merger->unnamed_indexes.items[id];
}

static inline uint32_t merge_location(LocationMerger *merger, LocationHead head, uint32_t function,
                                      const uint8_t *packed)
{
    if (merger->rules.detail == DETAIL_ADDRESSES || symbol_overlay_may_change(merger->rules.overlay, &head))
        return keep_apart(merger, packed);
    if (!head.line_count)
        return merge_unnamed(merger, head, packed);
    if (head.line_count > 1 || merger->rules.detail != DETAIL_FUNCTIONS || function >= merger->plain.count)
        return keep_apart(merger, packed);

    PlainLocation *plain = &merger->plain.items[function];
    if (plain->index == NOT_MERGED || plain->file != head.file)
        *plain = (PlainLocation){head.file, keep_apart(merger, packed)};
    return plain->index;
}

/* 0, -ENOMEM, or -EBADMSG for damage. */
static int merge_blocks(MergedLocations *merged, LocationMergeRules rules)
{
    SCOPED(merger_release)
    LocationMerger merger = {.merged = merged, .rules = rules, .unnamed = INTERNER_OF(uint32_t[2])};
    merged->all.count = 0;
    if (ARRAY_PUSH(&merged->all, (MergedLocation){0}) < 0 || ARRAY_EXTEND(&merger.plain, rules.function_count) < 0)
        return -ENOMEM;

    const IdArray locations = merged->of_location;
    uint32_t id = 0;
    Cursor unread = cursor_over(merged->bytes.bytes, merged->bytes.size);
    ARRAY_EACH(block, &merged->blocks) {
        if (block->first != id)
            return -EBADMSG;

        Cursor bytes = cursor_take(&unread, block->size);
        for (; id < locations.count; id++) {
            const uint8_t *start = bytes.at;
            LocationHead head;
            if (!location_decode_head(&bytes, &head))
                break;
            uint32_t function = 0;
            for (uint32_t i = 0; i < head.line_count; i++)
                function = location_decode_line(&bytes).function;

            uint32_t mark = locations.items[id] & LOCATION_IS_USED;
            if (mark || rules.takes_all)
                locations.items[id] = mark | merge_location(&merger, head, function, start);
            else
                locations.items[id] = NOT_MERGED;
        }
        if (bytes.failed)
            return -EBADMSG;
    }
    return merger.lacks_memory ? -ENOMEM : 0;
}

bool merged_locations_merge(MergedLocations *merged, Database *database, LocationMergeRules rules)
{
    int r = merge_blocks(merged, rules);
    if (!reader_takes_result(database, r))
        return false;

    MergedLocation *all = merged->all.items;
    const IdArray locations = merged->of_location;
    ARRAY_EACH(entry, &locations)
        all[*entry & ~LOCATION_IS_USED].uses += (*entry & LOCATION_IS_USED) != 0;

    /* A stack refers to a location that no block holds. */
    if (all[NOT_MERGED].uses)
        database_damaged(database);
    return !database->failure;
}
