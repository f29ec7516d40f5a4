#include "model/profile/path_table.h"

#include "base/hash.h"

#define GRAFT_BATCH 64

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

/* The hash table is made only if something is added. */
void path_table_adopt(PathTable *table, PathNodes *nodes)
{
    if (!nodes->count)
        return;
    nodes->items[0] = table->nodes.items[0];
    path_table_release(table);
    table->hashed = nodes->count;
    table->nodes = EXCHANGE(*nodes, (PathNodes){0});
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
    while (count < wanted || count <= table->hashed * 2)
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
    *ret_id = (uint32_t)table->nodes.count - 1;
    table->slots[at] = *ret_id;
    return 1;
}

/* A new path has no children yet, so the line of descendants that follows it needs no search. */
static int graft_line(PathTable *table, const PathNode *tree, size_t at, size_t count, uint32_t *ids)
{
    int r;
    do
        r = path_table_add(table, ids[tree[at].parent], tree[at].step, &ids[at]);
    while (r > 0 && ++at < count && tree[at].parent == at - 1);
    return r;
}

/* A search is three cache misses in a row: the parent's path, the slot, the node. Those of a batch overlap. */
int path_table_graft(PathTable *table, const PathNode *tree, size_t first, size_t count, uint32_t *ids)
{
    if (ARRAY_RESERVE(&table->nodes, table->nodes.count + count) < 0 ||
        (table->slot_count <= count / 2 && grow_slots(table, count / 2) < 0))
        return -ENOMEM;
    size_t batch[GRAFT_BATCH] = {0}, ready[GRAFT_BATCH] = {0}, homes[GRAFT_BATCH] = {0};
    for (size_t next = first, size = 0; size || next < count;) {
        for (; size < GRAFT_BATCH && next < count; next++) {
            batch[size++] = next;
            __builtin_prefetch(&ids[tree[next].parent]);
        }
        size_t ready_count = 0, left = 0;
        for (size_t i = 0; i < size; i++) {
            /* It goes into both lists, and is counted in at most one, so that no branch depends on it. */
            size_t at = batch[i];
            ready[ready_count] = at;
            batch[left] = at;
            bool has_parent = (tree[at].parent < first) | (ids[tree[at].parent] != 0);
            ready_count += has_parent & !ids[at];
            left += !has_parent;
        }
        size = left;

        for (size_t i = 0; i < ready_count; i++) {
            PathNode node = {ids[tree[ready[i]].parent], tree[ready[i]].step};
            homes[i] = home_of(node, table->slot_count);
            __builtin_prefetch(&table->slots[homes[i]]);
            __builtin_prefetch(&table->nodes.items[node.parent + 1]);
        }
        for (size_t i = 0; i < ready_count; i++)
            __builtin_prefetch(&table->nodes.items[table->slots[homes[i]]]);
        for (size_t i = 0; i < ready_count; i++)
            if (graft_line(table, tree, ready[i], count, ids) < 0)
                return -ENOMEM;
    }
    return 0;
}
