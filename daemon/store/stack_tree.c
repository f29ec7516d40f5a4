/* Goes from the last block to the first, since each node marks an earlier one. A bit for each stack stays in the cache.
 */
#include "store/stack_tree.h"

#include "base/bits.h"
#include "store/reader.h"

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
 * Writes the block's marked nodes below `limit` downwards from `end`, and returns the first, or NULL. Most parents are
 * the node just before, which its first byte tells; so finding the next node does not wait for this one's decoding.
 */
static PathNode *read_block(const Block *block, uint32_t limit, uint64_t *words, PathNode *end)
{
    const uint32_t first = block->first, *starts = block->starts.items;
    const Cursor all = block->bytes;
    for (uint32_t base; limit > first; limit = base) {
        base = (limit - 1) & ~63u;
        uint64_t *word = &words[base / 64], bits = *word;
        uint64_t wanted = UINT64_MAX >> (base + 64 - limit) & UINT64_MAX << (MAXIMUM(first, base) - base);
        for (uint64_t left; (left = bits & wanted);) {
            uint32_t place = 63 - (uint32_t)__builtin_clzll(left), id = base + place;
            Cursor bytes = {all.at + starts[id - first], all.end, false};
            bits |= (uint64_t)(~*bytes.at & 1) << place >> 1;
            wanted &= ((uint64_t)1 << place) - 1;
            PathNode node;
            if (!stack_node_decode(&bytes, id, &node))
                return NULL;
            *--end = node;
            mark(words, node.parent);
            if (UNLIKELY(*word != bits))
                bits = *word;
        }
    }
    return end;
}

static PathNode *read_marked(Database *database, uint64_t *words, uint32_t limit, PathNode *end)
{
    Block block = {0};
    sqlite3_stmt *rows = database_query(
        database, "SELECT first_stack, nodes FROM stack_block WHERE first_stack < ? ORDER BY 1 DESC", NUMBER(limit));
    while (limit > 1 && database_row(database, rows)) {
        block.first = column_id(rows, 0);
        if (!has_marks(words, block.first, limit)) {
            limit = MINIMUM(limit, block.first);
            continue;
        }
        block.bytes = column_bytes(rows, 1);
        if (!block.first ||
            !reader_has_memory(database, ARRAY_RESERVE(&block.starts, (size_t)(block.bytes.end - block.bytes.at))) ||
            limit - block.first > stack_nodes_find(block.bytes, block.starts.items))
            break;
        PathNode *written = read_block(&block, limit, words, end);
        if (!written)
            break;
        end = written;
        limit = block.first;
    }
    array_release(&block.starts);
    if (limit > 1)
        database_damaged(database);
    *--end = (PathNode){0};
    return end;
}

COUNTS_BITS static void renumber(Marks marks, uint32_t last, const StackTree *tree, TallyItems items)
{
    for (size_t word = 1; word <= last / 64; word++)
        marks.before[word] = marks.before[word - 1] + bits_count(marks.words[word - 1]);
    for (PathNode *node = tree->nodes, *end = node + tree->count; node < end; node++)
        node->parent = new_number(&marks, node->parent);
    ARRAY_EACH(item, &items)
        item->stack = new_number(&marks, item->stack);
}

bool stack_tree_read(Database *database, TallyItems *items, StackTree *tree)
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
    tree->memory = database->failure ? NULL : reallocarray(NULL, (size_t)last + 1, sizeof *tree->memory);
    if (!tree->memory)
        return reader_has_memory(database, -ENOMEM);
    PathNode *end = tree->memory + last + 1;
    tree->nodes = read_marked(database, marks.words, last + 1, end);
    tree->count = (uint32_t)(end - tree->nodes);
    if (database->failure)
        return false;

    renumber(marks, last, tree, *items);
    return true;
}

void stack_tree_release(StackTree *tree)
{
    free(tree->memory);
    *tree = (StackTree){0};
}

int stack_tree_graft(const StackTree *tree, PathTable *table, TallyItems *items)
{
    if (!tree->count)
        return 0;
    AUTO(free) uint32_t *ids = calloc(tree->count, sizeof *ids);
    if (!ids || path_table_graft(table, tree->nodes, 1, tree->count, ids) < 0)
        return -ENOMEM;
    ARRAY_EACH(item, items)
        item->stack = ids[item->stack];
    return 0;
}

void stack_tree_move(StackTree *tree, PathTable *table)
{
    if (!tree->count)
        return;
    path_table_adopt(table, memmove(tree->memory, tree->nodes, tree->count * sizeof *tree->nodes), tree->count);
    ARRAY_TRIM(&table->nodes);
    *tree = (StackTree){0};
}
