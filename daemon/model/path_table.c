#include "model/path_table.h"

#include "base/hash.h"

#define LOOK_AHEAD 12

int path_table_begin(PathTable *table)
{
    return ARRAY_PUSH(&table->nodes, (PathNode){0, UINT32_MAX});
}

void path_table_release(PathTable *table)
{
    array_release(&table->nodes);
    free(table->slots);
    *table = (PathTable){0};
}

size_t path_table_memory(const PathTable *table)
{
    return table->nodes.count * sizeof(PathNode) + table->slot_count * sizeof *table->slots;
}

static size_t home_of(PathNode node, size_t slot_count)
{
    return hash_keyed_word((uint64_t)node.parent << 32 | node.step) & (slot_count - 1);
}

static int grow_slots(PathTable *table, size_t wanted)
{
    size_t count = MAXIMUM(table->slot_count * 2, 256);
    while (count < wanted)
        count *= 2;
    uint32_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return -ENOMEM;
    for (uint32_t id = 1; id < table->nodes.count; id++) {
        if (table->nodes.items[id].parent + 1 == id)
            continue;
        size_t at = home_of(table->nodes.items[id], count);
        while (slots[at])
            at = (at + 1) & (count - 1);
        slots[at] = id;
    }
    free(EXCHANGE(table->slots, slots));
    table->slot_count = count;
    return 0;
}

int path_table_add_elsewhere(PathTable *table, PathNode node, uint32_t *ret_id)
{
    if (table->hashed * 2 >= table->slot_count && grow_slots(table, 0) < 0)
        return -ENOMEM;
    size_t at = home_of(node, table->slot_count);
    for (uint32_t id; (id = table->slots[at]); at = (at + 1) & (table->slot_count - 1))
        if (table->nodes.items[id].parent == node.parent && table->nodes.items[id].step == node.step) {
            *ret_id = id;
            return 0;
        }
    if (table->nodes.count == UINT32_MAX || ARRAY_PUSH(&table->nodes, node) < 0)
        return -ENOMEM;
    table->hashed++;
    *ret_id = table->slots[at] = (uint32_t)table->nodes.count - 1;
    return 1;
}

/* A lookup is three cache misses in a row: the parent's path, the slot, the node there. Each is asked for in its turn.
 */
int path_table_graft(PathTable *table, const PathNode *tree, size_t first, size_t count, uint32_t *ids)
{
    if (ARRAY_RESERVE(&table->nodes, table->nodes.count + count) < 0 ||
        (table->slot_count <= count && grow_slots(table, count) < 0))
        return -ENOMEM;
    for (size_t i = first; i < count; i++) {
        if (i + 3 * LOOK_AHEAD < count) {
            const PathNode *near = &tree[i + LOOK_AHEAD], *far = near + LOOK_AHEAD;
            __builtin_prefetch(&ids[far[LOOK_AHEAD].parent]);
            __builtin_prefetch(&table->nodes.items[ids[far->parent] + 1]);
            __builtin_prefetch(&table->slots[home_of((PathNode){ids[far->parent], far->step}, table->slot_count)]);
            __builtin_prefetch(
                &table->nodes
                     .items[table->slots[home_of((PathNode){ids[near->parent], near->step}, table->slot_count)]]);
        }
        if (path_table_add(table, ids[tree[i].parent], tree[i].step, &ids[i]) < 0)
            return -ENOMEM;
    }
    return 0;
}
