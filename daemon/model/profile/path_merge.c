/*
 * A node's slot follows from a hash of its whole path, and not from its parent's new number. So all slots are known
 * before the first search, and their cache misses overlap.
 */
#include "model/profile/path_merge.h"

#include <assert.h>

#include "base/hash.h"
#include "base/prefetch.h"

/* A slot is 0, or a node's new number under those bits of its hash that there is room for. */
typedef struct Slots {
    uint32_t *items;
    size_t count;
    uint32_t id_bits;
} Slots;

static inline const uint32_t *steps_of(const FoldedTree *tree, const StepRange *range)
{
    return range->count == 1 ? &range->first : &tree->list[range->first];
}

/* Lists the hashes of all the unfolded nodes, and keeps each folded one's in `ids`. */
static int hash_paths(const FoldedTree tree, uint32_t *ids, IdArray *hashes)
{
    size_t count = 0;
    for (size_t id = tree.first; id < tree.count; id++) {
        __builtin_prefetch(&ids[tree.nodes[look_ahead(id, tree.count)].parent]);
        if (tree.is_used && !tree.is_used[id])
            continue;
        const StepRange range = tree.ranges[tree.nodes[id].step];
        if (ARRAY_RESERVE(hashes, count + range.count) < 0)
            return -ENOMEM;
        uint32_t hash = ids[tree.nodes[id].parent];
        for (const uint32_t *step = steps_of(&tree, &range), *end = step + range.count; step < end; step++) {
            hash = (uint32_t)hash_keyed_word((uint64_t)hash << 32 | *step);
            hashes->items[count++] = hash;
        }
        ids[id] = hash;
    }
    hashes->count = count;
    return 0;
}

static inline uint32_t *home_of(Slots slots, uint32_t hash)
{
    return &slots.items[(uint64_t)hash * slots.count >> 32];
}

/* The node is already at `next`, the number that it gets if it is new. */
static inline uint32_t find_or_add(Slots slots, const PathNode *nodes, uint32_t next, uint32_t hash)
{
    uint32_t check = __builtin_bswap32(hash) & ~slots.id_bits;
    for (uint32_t *slot = home_of(slots, hash);; slot = slot + 1 < slots.items + slots.count ? slot + 1 : slots.items) {
        /* Without a branch on whether it is new, which no predictor can guess. */
        uint32_t found = *slot | ((next | check) & -(uint32_t) !*slot), id = found ^ check;
        if (id <= slots.id_bits && memcmp(&nodes[id], &nodes[next], sizeof *nodes) == 0) {
            *slot = found;
            return id;
        }
    }
}

static void add_paths(const FoldedTree tree, const uint32_t *hash, Slots slots, PathNodes *merged, uint32_t *ids)
{
    PathNode *nodes = merged->items;
    uint32_t next = (uint32_t)merged->count;
    for (size_t id = tree.first; id < tree.count; id++) {
        __builtin_prefetch(&ids[tree.nodes[look_ahead(id, tree.count)].parent]);
        if (tree.is_used && !tree.is_used[id])
            continue;
        const StepRange *range = &tree.ranges[tree.nodes[id].step];
        uint32_t path = ids[tree.nodes[id].parent];
        for (const uint32_t *step = steps_of(&tree, range), *end = step + range->count; step < end; step++, hash++) {
            __builtin_prefetch(home_of(slots, hash[2 * LOOK_AHEAD]));
            __builtin_prefetch(&nodes[*home_of(slots, hash[LOOK_AHEAD / 2]) & slots.id_bits]);
            nodes[next] = (PathNode){path, *step};
            path = find_or_add(slots, nodes, next, *hash);
            next += path == next;
        }
        ids[id] = path;
    }
    merged->count = next;
}

int path_merge(const FoldedTree *tree, PathNodes *merged, uint32_t *ids)
{
    assert(tree->first >= 1);

    SCOPED(array_release) IdArray hashes = {0};
    if (ARRAY_RESERVE(&hashes, tree->count + tree->count / 8) < 0 || hash_paths(*tree, ids, &hashes) < 0)
        return -ENOMEM;
    size_t most = merged->count + hashes.count;
    AUTO(free) uint32_t *memory = most <= INT32_MAX ? calloc(most, 2 * sizeof *memory) : NULL;
    if (!memory || ARRAY_EXTEND(&hashes, hashes.count + 2 * LOOK_AHEAD) < 0 || ARRAY_RESERVE(merged, most) < 0)
        return -ENOMEM;
    add_paths(*tree, hashes.items, (Slots){memory, 2 * most, UINT32_MAX >> __builtin_clz((uint32_t)most)}, merged, ids);
    return 0;
}
