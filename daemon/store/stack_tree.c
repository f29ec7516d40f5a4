/* Goes from the last block to the first, since each node marks an earlier one. A bit for each stack stays in the cache.
 */
#include "store/stack_tree.h"

#include "base/bits.h"
#include "store/reader.h"

/* A first guess, so that the tree is seldom copied as it grows. */
#define NODES_PER_ITEM 3

typedef struct Marks {
    uint64_t *words;
    uint32_t *before; /* for each word: the marks in those before it */
} Marks;

static void marks_release(Marks *marks)
{
    free(marks->words);
    free(marks->before);
}

static void mark(uint64_t *words, uint32_t id)
{
    words[id / 64] |= (uint64_t)1 << id % 64;
}

/* It may also see some that are just outside. */
static bool has_marks(const uint64_t *words, uint32_t first, uint32_t limit)
{
    for (uint32_t word = first / 64; first < limit && word <= (limit - 1) / 64; word++)
        if (words[word])
            return true;
    return false;
}

static inline uint32_t new_number(const Marks *marks, uint32_t id)
{
    return marks->before[id / 64] + bits_count(marks->words[id / 64] & (((uint64_t)1 << id % 64) - 1));
}

uint32_t stack_tree_count(Database *database)
{
    /* A node takes at least a byte. */
    return reader_row_count(database, database_query(database, "SELECT first_stack + length(nodes) - 1 FROM stack_block"
                                                               " ORDER BY first_stack DESC LIMIT 1"))
               ?: 1;
}

typedef struct Block {
    Cursor bytes;
    uint32_t first;
    IdArray starts;
} Block;

/*
 * Appends the block's marked nodes below `limit`, last first, to a tree that has room. Most parents are the node just
 * before, which its first byte tells; so finding the next node does not wait for this one's decoding.
 */
static bool read_block(const Block *block, uint32_t limit, uint64_t *words, PathNodes *tree)
{
    const uint32_t first = block->first, *starts = block->starts.items;
    const Cursor all = block->bytes;
    PathNode *node = tree->items + tree->count;
    for (uint32_t base; limit > first; limit = base) {
        base = (limit - 1) & ~63u;
        uint64_t left = words[base / 64] & UINT64_MAX >> (base + 64 - limit);
        for (uint64_t lowest = (uint64_t)1 << (MAXIMUM(first, base) - base); left >= lowest; node++) {
            uint32_t place = 63 - (uint32_t)__builtin_clzll(left), id = base + place;
            Cursor bytes = {all.at + starts[id - first], all.end, false};
            uint64_t bit = (uint64_t)1 << place, names_parent = *bytes.at & 1;
            left = (left ^ bit) | (bit >> 1 & (names_parent - 1));
            if (!stack_node_decode(&bytes, id, node))
                return false;
            mark(words, node->parent);
            if (UNLIKELY(names_parent & (node->parent >= base)))
                left |= (uint64_t)1 << node->parent % 64;
        }
    }
    tree->count = (size_t)(node - tree->items);
    return true;
}

static bool read_marked(Database *database, uint64_t *words, uint32_t limit, PathNodes *tree)
{
    Block block = {0};
    sqlite3_stmt *rows = database_query(
        database, "SELECT first_stack, nodes FROM stack_block WHERE first_stack < ? ORDER BY 1 DESC", NUMBER(limit));
    while (limit > 1 && database_row(database, rows)) {
        block.first = column_id(rows, 0);
        if (has_marks(words, block.first, limit)) {
            block.bytes = column_bytes(rows, 1);
            size_t size = (size_t)(block.bytes.end - block.bytes.at);
            if (!reader_has_memory(database,
                                   ARRAY_RESERVE(&block.starts, size) ?: ARRAY_RESERVE(tree, tree->count + size)) ||
                !block.first || limit - block.first > stack_nodes_find(block.bytes, block.starts.items) ||
                !read_block(&block, limit, words, tree))
                break;
        }
        limit = MINIMUM(limit, block.first);
    }
    array_release(&block.starts);
    if (limit > 1)
        database_damaged(database);
    return reader_has_memory(database, ARRAY_PUSH(tree, (PathNode){0}));
}

/* Also puts the nodes in rising order. */
COUNTS_BITS static void renumber(Marks marks, uint32_t last, PathNodes tree, TallyItems items)
{
    for (size_t word = 1; word <= last / 64; word++)
        marks.before[word] = marks.before[word - 1] + bits_count(marks.words[word - 1]);
    for (size_t id = 0; 2 * id < tree.count; id++) {
        PathNode high = tree.items[id], low = tree.items[tree.count - 1 - id];
        tree.items[id] = (PathNode){new_number(&marks, low.parent), low.step};
        tree.items[tree.count - 1 - id] = (PathNode){new_number(&marks, high.parent), high.step};
    }
    ARRAY_EACH(item, &items)
        item->stack = new_number(&marks, item->stack);
}

bool stack_tree_read(Database *database, TallyItems *items, PathNodes *tree)
{
    uint32_t limit = stack_tree_count(database), last = 0;
    size_t words = limit / 64 + 1;
    SCOPED(marks_release) Marks marks = {calloc(words, sizeof *marks.words), calloc(words, sizeof *marks.before)};
    if (!marks.words || !marks.before)
        return reader_has_memory(database, -ENOMEM);
    mark(marks.words, 0);
    for (size_t i = 0, count = items->count; i < count; i++) {
        last = MAXIMUM(last, items->items[i].stack);
        mark(marks.words, MINIMUM(items->items[i].stack, limit));
    }
    if (last >= limit)
        database_damaged(database);
    if (!reader_has_memory(database, ARRAY_RESERVE(tree, MINIMUM(NODES_PER_ITEM * items->count, limit))) ||
        !read_marked(database, marks.words, last + 1, tree))
        return false;
    ARRAY_TRIM(tree);
    renumber(marks, last, *tree, *items);
    return true;
}

int stack_tree_graft(const PathNodes *tree, PathTable *table, TallyItems *items)
{
    if (!tree->count)
        return 0;
    AUTO(free) uint32_t *ids = calloc(tree->count, sizeof *ids);
    if (!ids || path_table_graft(table, tree->items, 1, tree->count, ids) < 0)
        return -ENOMEM;
    ARRAY_EACH(item, items)
        item->stack = ids[item->stack];
    return 0;
}
