/*
 * A node's slot follows from a hash of its whole path, and not from its parent's new number. So all slots are known
 * before the first search, and their cache misses overlap.
 */
#include "model/path_merge.h"

#include "base/hash.h"
#include "base/prefetch.h"

/* A slot is 0, or a node's new number under those bits of its hash that there is room for. */
typedef struct Slots {
    uint32_t *items;
    size_t count;
    uint32_t id_bits;
} Slots;

static void hash_paths(const PathNode *nodes, uint32_t first, uint32_t count, uint32_t *hashes)
{
    for (uint32_t id = 0; id < first; id++)
        hashes[id] = id;
    for (uint32_t id = first; id < count; id++) {
        __builtin_prefetch(&hashes[nodes[look_ahead(id, count)].parent]);
        hashes[id] = (uint32_t)hash_keyed_word((uint64_t)hashes[nodes[id].parent] << 32 | nodes[id].step);
    }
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

int path_merge(PathNodes *tree, uint32_t first, uint32_t *ids)
{
    PathNode *nodes = tree->items;
    uint32_t count = (uint32_t)tree->count, merged = first;
    AUTO(free) uint32_t *memory = tree->count <= INT32_MAX ? calloc(count, 2 * sizeof *memory) : NULL;
    if (!memory)
        return -ENOMEM;
    Slots slots = {memory, 2 * (size_t)count, UINT32_MAX >> __builtin_clz(count)};
    hash_paths(nodes, first, count, ids);

    for (uint32_t id = first; id < count; id++) {
        if (id + 2 * LOOK_AHEAD < count) {
            __builtin_prefetch(home_of(slots, ids[id + 2 * LOOK_AHEAD]));
            __builtin_prefetch(&ids[nodes[id + LOOK_AHEAD].parent]);
            __builtin_prefetch(&nodes[*home_of(slots, ids[id + LOOK_AHEAD / 2]) & slots.id_bits]);
        }
        nodes[merged] = (PathNode){ids[nodes[id].parent], nodes[id].step};
        ids[id] = find_or_add(slots, nodes, merged, ids[id]);
        merged += ids[id] == merged;
    }
    tree->count = merged;
    return 0;
}
