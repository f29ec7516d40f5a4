/* Goes from the last block to the first, since each node marks an earlier one. A bit for each stack stays in the cache.
 */
#include "store/read/stack_tree.h"

#include <assert.h>

#include "base/bits.h"
#include "store/format/stack_block.h"
#include "store/read/reader.h"

/* A first guess, so that the tree is seldom copied as it grows. */
#define NODES_PER_ITEM 3

typedef struct Marks {
    uint64_t *words;
    uint32_t *before; /* for each word: the marks in those before it */
} Marks;

static inline uint32_t new_number(const Marks *marks, uint32_t id)
{
    return marks->before[id / 64] + bits_count(marks->words[id / 64] & (((uint64_t)1 << id % 64) - 1));
}

uint32_t stack_tree_count(Database *database)
{
    /* A node takes at least a byte. */
    sqlite3_stmt *highest = database_query(database, "SELECT first_stack + length(nodes) - 1 FROM stack_block"
                                                     " ORDER BY first_stack DESC LIMIT 1");
    uint32_t count = reader_row_count(database, highest);
    return MAXIMUM(count, 1);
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

/* Appends the marked stacks up to `last` and their callers, last first. 0, -ENOMEM, or -EBADMSG for damage. */
static int read_marked_nodes(Database *database, uint32_t last, uint64_t *marks, PathNodes *tree)
{
    SCOPED(array_release) IdArray starts = {0};
    uint32_t limit = last + 1; /* the stacks from here on have been read */
    sqlite3_stmt *rows = database_query(
        database, "SELECT first_stack, nodes FROM stack_block WHERE first_stack <= ? ORDER BY 1 DESC", NUMBER(last));
    while (database_row(database, rows)) {
        StackBlock block = {column_bytes(rows, 1), column_id(rows, 0), limit};
        int r = stack_block_read(block, marks, &starts, tree);
        if (r < 0)
            return r;
        limit = MINIMUM(limit, block.first);
    }
    if (limit > 1)
        return -EBADMSG;
    return ARRAY_PUSH(tree, (PathNode){0});
}

bool stack_tree_read(Database *database, TallyItems *items, PathNodes *tree)
{
    assert(!tree->count);

    uint32_t last = 0;
    ARRAY_EACH(item, items)
        last = MAXIMUM(last, item->stack);
    if (last >= stack_tree_count(database))
        database_damaged(database);
    if (database->failure)
        return false;

    AUTO(free) uint64_t *words = calloc(last / 64 + 1, sizeof *words);
    AUTO(free) uint32_t *before = calloc(last / 64 + 1, sizeof *before);
    if (!words || !before || ARRAY_RESERVE(tree, MINIMUM(NODES_PER_ITEM * items->count, last + 1)) < 0)
        return reader_has_memory(database, -ENOMEM);

    stack_mark(words, 0);
    ARRAY_EACH(item, items)
        stack_mark(words, item->stack);
    int r = read_marked_nodes(database, last, words, tree);
    if (!reader_takes_result(database, r))
        return false;

    ARRAY_TRIM(tree);
    renumber((Marks){words, before}, last, *tree, *items);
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
