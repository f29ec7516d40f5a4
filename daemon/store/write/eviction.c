#include "store/write/eviction.h"

/* A file is stale once it has been away for this long, and for longer than it was around. */
#define LEAST_ABSENCE_S 120

/* The mirror is built anew, so it is looked at when it has grown by this part, and must shrink by as much. */
#define WORTHWHILE_PART 8
#define WORTHWHILE_BYTES (64 * KIB)

#define GONE UINT32_MAX

/* For each old index, the arrays have the new one or GONE. */
typedef struct Eviction {
    const Dictionary *dictionary;
    IdArray files, locations, stacks;
    CodeMirror kept;
} Eviction;

static void eviction_release(Eviction *eviction)
{
    array_release(&eviction->files);
    array_release(&eviction->locations);
    array_release(&eviction->stacks);
    code_mirror_release(&eviction->kept);
}

static bool is_stale(const KnownFile *file, uint32_t now_s)
{
    return !file->has_returned && now_s - file->last_s >= MAXIMUM(LEAST_ABSENCE_S, file->last_s - file->first_s);
}

/* Gives the number of locations and stacks that would go. */
static int choose(Eviction *eviction, size_t *ret_count)
{
    const CodeMirror *code = &eviction->dictionary->code;
    if (ARRAY_EXTEND(&eviction->files, code->files.count) < 0 ||
        ARRAY_EXTEND(&eviction->locations, code->locations.count) < 0 ||
        ARRAY_EXTEND(&eviction->stacks, code->stacks.nodes.count) < 0)
        return -ENOMEM;
    uint32_t files = 0, locations = 0, stacks = 1;
    for (uint32_t index = 0; index < code->files.count; index++)
        eviction->files.items[index] =
            is_stale(&code->known.items[index], eviction->dictionary->now_s) ? GONE : files++;
    for (uint32_t index = 0; index < code->locations.count; index++) {
        const LocationKey *key = interner_key(&code->locations, index);
        eviction->locations.items[index] = eviction->files.items[key->file] == GONE ? GONE : locations++;
    }
    for (uint32_t index = 1; index < code->stacks.nodes.count; index++) {
        PathNode node = code->stacks.nodes.items[index];
        bool goes = eviction->stacks.items[node.parent] == GONE || eviction->locations.items[node.step] == GONE;
        eviction->stacks.items[index] = goes ? GONE : stacks++;
    }
    *ret_count = eviction->locations.count - locations + eviction->stacks.count - stacks;
    return 0;
}

/* Entries that are added later go on from the last id that was given out. */
static int renumber(const IdArray *indexes, const Numbering *old, Numbering *numbering)
{
    uint32_t count = 0;
    for (uint32_t index = 0; index <= indexes->count; index++)
        if ((index == indexes->count || indexes->items[index] != GONE) &&
            numbering_set(numbering, count++, numbering_id(old, index)) < 0)
            return -ENOMEM;
    return 0;
}

static int copy_kept(Eviction *eviction)
{
    const CodeMirror *code = &eviction->dictionary->code;
    CodeMirror *kept = &eviction->kept;
    uint32_t same;
    if (code_mirror_begin(kept) < 0)
        return -ENOMEM;
    for (uint32_t index = 0; index < code->files.count; index++)
        if (eviction->files.items[index] != GONE &&
            (interner_add(&kept->files, interner_key(&code->files, index), sizeof(FileKey), &same) < 0 ||
             ARRAY_PUSH(&kept->known, code->known.items[index]) < 0))
            return -ENOMEM;
    for (uint32_t index = 0; index < code->locations.count; index++) {
        LocationKey key = *(const LocationKey *)interner_key(&code->locations, index);
        key.file = eviction->files.items[key.file];
        if (key.file != GONE && interner_add(&kept->locations, &key, sizeof key, &same) < 0)
            return -ENOMEM;
    }
    for (uint32_t index = 1; index < code->stacks.nodes.count; index++) {
        PathNode node = code->stacks.nodes.items[index];
        if (eviction->stacks.items[index] != GONE && path_table_add(&kept->stacks, eviction->stacks.items[node.parent],
                                                                    eviction->locations.items[node.step], &same) < 0)
            return -ENOMEM;
    }
    if (renumber(&eviction->files, &code->file_ids, &kept->file_ids) < 0)
        return -ENOMEM;
    if (renumber(&eviction->locations, &code->location_ids, &kept->location_ids) < 0)
        return -ENOMEM;
    return renumber(&eviction->stacks, &code->stack_ids, &kept->stack_ids);
}

void evict_stale_files(Dictionary *dictionary)
{
    CodeMirror *code = &dictionary->code;
    size_t bytes = code_mirror_memory(code), count = 0;
    if (dictionary->database->failure ||
        bytes < dictionary->checked_bytes + MAXIMUM(dictionary->checked_bytes / WORTHWHILE_PART, WORTHWHILE_BYTES))
        return;
    dictionary->checked_bytes = bytes;
    bool has_stale = false;
    ARRAY_EACH(file, &code->known)
        has_stale |= is_stale(file, dictionary->now_s);

    SCOPED(eviction_release) Eviction eviction = {.dictionary = dictionary};
    if (!has_stale || choose(&eviction, &count) < 0 ||
        count < (eviction.locations.count + eviction.stacks.count) / WORTHWHILE_PART || copy_kept(&eviction) < 0)
        return;
    for (uint32_t index = 0; index < code->files.count; index++)
        if (eviction.files.items[index] == GONE)
            dictionary_mark_evicted(dictionary, interner_key(&code->files, index));
    *code = EXCHANGE(eviction.kept, *code);
    code->stored_locations = code->locations.count;
    code->stored_stacks = (uint32_t)code->stacks.nodes.count;
    dictionary->checked_bytes = code_mirror_memory(code);
    dictionary->evicted_bytes += bytes - MINIMUM(bytes, dictionary->checked_bytes);
}
