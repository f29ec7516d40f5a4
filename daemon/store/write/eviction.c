#include "store/write/eviction.h"

/* A file is bygone once it has been away for this long, and for longer than it was around. */
#define LEAST_ABSENCE_S 120

/* The mirror is built anew, so it is looked at when it has grown by this part, and must shrink by as much. */
#define WORTHWHILE_PART 8
#define WORTHWHILE_BYTES (64 * KIB)

#define GONE UINT32_MAX

/* For each old place, the arrays have the new one or GONE. */
typedef struct Sifting {
    const Dictionary *dictionary;
    IdArray files, locations, stacks;
    CodeMirror kept;
} Sifting;

static void sifting_release(Sifting *sifting)
{
    array_release(&sifting->files);
    array_release(&sifting->locations);
    array_release(&sifting->stacks);
    code_mirror_release(&sifting->kept);
}

static bool is_bygone(const KnownFile *file, uint32_t now_s)
{
    return !file->has_returned && now_s - file->last_s >= MAXIMUM(LEAST_ABSENCE_S, file->last_s - file->first_s);
}

/* Gives the number of locations and stacks that would go. */
static int choose(Sifting *sifting, size_t *ret_count)
{
    const CodeMirror *code = &sifting->dictionary->code;
    if (ARRAY_EXTEND(&sifting->files, code->files.count) < 0 ||
        ARRAY_EXTEND(&sifting->locations, code->locations.count) < 0 ||
        ARRAY_EXTEND(&sifting->stacks, code->stacks.nodes.count) < 0)
        return -ENOMEM;
    uint32_t files = 0, locations = 0, stacks = 1;
    for (uint32_t place = 0; place < code->files.count; place++)
        sifting->files.items[place] = is_bygone(&code->known.items[place], sifting->dictionary->now_s) ? GONE : files++;
    for (uint32_t place = 0; place < code->locations.count; place++) {
        const LocationKey *key = interner_key(&code->locations, place);
        sifting->locations.items[place] = sifting->files.items[key->file] == GONE ? GONE : locations++;
    }
    for (uint32_t place = 1; place < code->stacks.nodes.count; place++) {
        PathNode node = code->stacks.nodes.items[place];
        bool goes = sifting->stacks.items[node.parent] == GONE || sifting->locations.items[node.step] == GONE;
        sifting->stacks.items[place] = goes ? GONE : stacks++;
    }
    *ret_count = sifting->locations.count - locations + sifting->stacks.count - stacks;
    return 0;
}

/* Entries that are added later go on from the last id that was given out. */
static int renumber(const IdArray *places, const Numbering *old, Numbering *numbering)
{
    uint32_t count = 0;
    for (uint32_t place = 0; place <= places->count; place++)
        if ((place == places->count || places->items[place] != GONE) &&
            numbering_set(numbering, count++, numbering_id(old, place)) < 0)
            return -ENOMEM;
    return 0;
}

static int copy_kept(Sifting *sifting)
{
    const CodeMirror *code = &sifting->dictionary->code;
    CodeMirror *kept = &sifting->kept;
    uint32_t same;
    if (code_mirror_begin(kept) < 0)
        return -ENOMEM;
    for (uint32_t place = 0; place < code->files.count; place++)
        if (sifting->files.items[place] != GONE &&
            (interner_add(&kept->files, interner_key(&code->files, place), sizeof(FileKey), &same) < 0 ||
             ARRAY_PUSH(&kept->known, code->known.items[place]) < 0))
            return -ENOMEM;
    for (uint32_t place = 0; place < code->locations.count; place++) {
        LocationKey key = *(const LocationKey *)interner_key(&code->locations, place);
        key.file = sifting->files.items[key.file];
        if (key.file != GONE && interner_add(&kept->locations, &key, sizeof key, &same) < 0)
            return -ENOMEM;
    }
    for (uint32_t place = 1; place < code->stacks.nodes.count; place++) {
        PathNode node = code->stacks.nodes.items[place];
        if (sifting->stacks.items[place] != GONE && path_table_add(&kept->stacks, sifting->stacks.items[node.parent],
                                                                   sifting->locations.items[node.step], &same) < 0)
            return -ENOMEM;
    }
    return renumber(&sifting->files, &code->file_ids, &kept->file_ids)
               ?: renumber(&sifting->locations, &code->location_ids, &kept->location_ids)
                      ?: renumber(&sifting->stacks, &code->stack_ids, &kept->stack_ids);
}

void evict_bygone_files(Dictionary *dictionary)
{
    CodeMirror *code = &dictionary->code;
    size_t bytes = code_mirror_memory(code), count = 0;
    if (dictionary->database->failure ||
        bytes < dictionary->sifted_bytes + MAXIMUM(dictionary->sifted_bytes / WORTHWHILE_PART, WORTHWHILE_BYTES))
        return;
    dictionary->sifted_bytes = bytes;
    bool has_bygone = false;
    ARRAY_EACH(file, &code->known)
        has_bygone |= is_bygone(file, dictionary->now_s);

    SCOPED(sifting_release) Sifting sifting = {.dictionary = dictionary};
    if (!has_bygone || choose(&sifting, &count) < 0 ||
        count < (sifting.locations.count + sifting.stacks.count) / WORTHWHILE_PART || copy_kept(&sifting) < 0)
        return;
    for (uint32_t place = 0; place < code->files.count; place++)
        if (sifting.files.items[place] == GONE)
            dictionary_mark_forgotten(dictionary, interner_key(&code->files, place));
    *code = EXCHANGE(sifting.kept, *code);
    code->stored_locations = code->locations.count;
    code->stored_stacks = (uint32_t)code->stacks.nodes.count;
    dictionary->sifted_bytes = code_mirror_memory(code);
    dictionary->forgotten_bytes += bytes - MINIMUM(bytes, dictionary->sifted_bytes);
}
