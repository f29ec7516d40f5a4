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

static void mark(Marks *marks, uint32_t id)
{
    marks->words[id / 64] |= (uint64_t)1 << id % 64;
}

static uint64_t marks_below_in_word(const Marks *marks, uint32_t id)
{
    return marks->words[id / 64] & (((uint64_t)1 << id % 64) - 1);
}

/* Stack 0 is always marked. */
static uint32_t previous_mark(const Marks *marks, uint32_t id)
{
    uint32_t word = id / 64;
    uint64_t bits = marks_below_in_word(marks, id);
    while (!bits)
        bits = marks->words[--word];
    return word * 64 + 63 - (uint32_t)__builtin_clzll(bits);
}

static inline uint32_t new_number(const Marks *marks, uint32_t id)
{
    return marks->before[id / 64] + bits_count(marks_below_in_word(marks, id));
}

uint32_t stack_tree_count(Database *database)
{
    /* A node takes at least a byte. */
    return reader_row_count(database, database_query(database, "SELECT first_stack + length(nodes) - 1 FROM stack_block"
                                                               " ORDER BY first_stack DESC LIMIT 1"))
               ?: 1;
}

/* Writes the marked nodes downwards from `end`, and returns the first. */
static PathNode *read_marked(Database *database, Marks *marks, uint32_t last, PathNode *end)
{
    SCOPED(array_release) IdArray starts = {0};
    sqlite3_stmt *rows = database_query(
        database, "SELECT first_stack, nodes FROM stack_block WHERE first_stack <= ? ORDER BY 1 DESC", NUMBER(last));
    uint32_t id = last;
    while (id && database_row(database, rows)) {
        uint32_t first = column_id(rows, 0);
        if (first > id)
            continue;
        Cursor block = column_bytes(rows, 1);
        if (!first || !reader_has_memory(database, ARRAY_RESERVE(&starts, (size_t)(block.end - block.at))) ||
            id - first >= stack_nodes_find(block, starts.items))
            break;
        for (; id >= first; id = previous_mark(marks, id)) {
            Cursor bytes = {block.at + starts.items[id - first], block.end, false};
            if (!stack_node_decode(&bytes, id, end - 1))
                break;
            mark(marks, (--end)->parent);
        }
    }
    if (id)
        database_damaged(database);
    *--end = (PathNode){0};
    return end;
}

bool stack_tree_read(Database *database, TallyItems *items, StackTree *tree)
{
    uint32_t last = 0;
    ARRAY_EACH(item, items)
        last = MAXIMUM(last, item->stack);
    size_t words = last / 64 + 1;
    SCOPED(marks_release) Marks marks = {calloc(words, sizeof *marks.words), calloc(words, sizeof *marks.before)};
    tree->memory = reallocarray(NULL, (size_t)last + 1, sizeof *tree->memory);
    if (!marks.words || !marks.before || !tree->memory)
        return reader_has_memory(database, -ENOMEM);

    mark(&marks, 0);
    ARRAY_EACH(item, items)
        mark(&marks, item->stack);
    PathNode *end = tree->memory + last + 1;
    tree->nodes = read_marked(database, &marks, last, end);
    tree->count = (uint32_t)(end - tree->nodes);
    if (database->failure)
        return false;

    for (size_t word = 1; word < words; word++)
        marks.before[word] = marks.before[word - 1] + bits_count(marks.words[word - 1]);
    for (PathNode *node = tree->nodes; node < end; node++)
        node->parent = new_number(&marks, node->parent);
    ARRAY_EACH(item, items)
        item->stack = new_number(&marks, item->stack);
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
    *tree = (StackTree){0};
}
