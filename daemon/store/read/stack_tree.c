/* Goes from the last block to the first, since each node marks an earlier one. A bit for each stack stays in the cache.
 */
#include "store/read/stack_tree.h"

#include "base/bits.h"
#include "base/errand.h"
#include "store/format/stack_block.h"
#include "store/read/reader.h"

/* A first guess, so that the tree is seldom copied as it grows. */
#define NODES_PER_ITEM 3

/* Blocks are small, and are handed over about this many bytes at a time. */
#define BATCH_BYTES (96 * KIB)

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
    return reader_row_count(database, database_query(database, "SELECT first_stack + length(nodes) - 1 FROM stack_block"
                                                               " ORDER BY first_stack DESC LIMIT 1"))
               ?: 1;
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

struct StackReading {
    Errand marking, numbering;
    TallyItems *items;
    PathNodes *tree;
    Marks marks;
    uint32_t last;  /* of the items' stacks */
    uint32_t limit; /* the stacks from here on have been read */
    IdArray starts;
    int failure; /* -ENOMEM, or -EBADMSG for damage */
};

typedef struct Batch {
    Errand errand;
    StackReading *reading;
    StoredBlocks blocks;
} Batch;

static void mark_items(Errand *errand)
{
    StackReading *reading = CONTAINER_OF(errand, StackReading, marking);
    uint64_t *words = reading->marks.words;
    const TallyItems items = *reading->items;
    stack_mark(words, 0);
    ARRAY_EACH(item, &items)
        stack_mark(words, item->stack);
    reading->failure = ARRAY_RESERVE(reading->tree, MINIMUM(NODES_PER_ITEM * items.count, reading->limit));
}

static void read_batch(Errand *errand)
{
    AUTO(free) Batch *batch = CONTAINER_OF(errand, Batch, errand);
    StackReading *reading = batch->reading;
    Cursor rest = cursor_over(batch->blocks.bytes.bytes, batch->blocks.bytes.size);
    ARRAY_EACH(head, &batch->blocks.heads) {
        StackBlock block = {cursor_take(&rest, head->size), head->first, reading->limit};
        if (!reading->failure)
            reading->failure = stack_block_read(block, reading->marks.words, &reading->starts, reading->tree);
        reading->limit = MINIMUM(reading->limit, head->first);
    }
    stored_blocks_release(&batch->blocks);
}

static void number_nodes(Errand *errand)
{
    StackReading *reading = CONTAINER_OF(errand, StackReading, numbering);
    reading->failure = reading->failure ?: reading->limit > 1 ? -EBADMSG : ARRAY_PUSH(reading->tree, (PathNode){0});
    if (reading->failure)
        return;
    ARRAY_TRIM(reading->tree);
    renumber(reading->marks, reading->last, *reading->tree, *reading->items);
}

static void submit_blocks(Database *database, StackReading *reading)
{
    sqlite3_stmt *rows =
        database_query(database, "SELECT first_stack, nodes FROM stack_block WHERE first_stack <= ? ORDER BY 1 DESC",
                       NUMBER(reading->last));
    for (bool goes_on = true; goes_on;) {
        Batch *batch = malloc(sizeof *batch);
        if (!batch)
            return (void)reader_has_memory(database, -ENOMEM);
        *batch = (Batch){.errand.run = read_batch, .reading = reading};
        buffer_reserve(&batch->blocks.bytes, BATCH_BYTES + BATCH_BYTES / 4);
        while (goes_on && batch->blocks.bytes.size < BATCH_BYTES)
            goes_on = reader_next_block(database, rows, &batch->blocks);
        errand_submit(&batch->errand);
    }
}

StackReading *stack_tree_begin(Database *database, TallyItems *items, PathNodes *tree)
{
    uint32_t last = 0;
    for (size_t i = 0, count = items->count; i < count; i++)
        last = MAXIMUM(last, items->items[i].stack);
    if (last >= stack_tree_count(database))
        database_damaged(database);
    StackReading *reading = database->failure ? NULL : malloc(sizeof *reading);
    if (reading)
        *reading =
            (StackReading){.marking.run = mark_items,
                           .numbering.run = number_nodes,
                           .items = items,
                           .tree = tree,
                           .marks = {calloc(last / 64 + 1, sizeof(uint64_t)), calloc(last / 64 + 1, sizeof(uint32_t))},
                           .last = last,
                           .limit = last + 1};
    if (!reading || !reading->marks.words || !reading->marks.before) {
        reader_has_memory(database, -ENOMEM);
        return reading;
    }
    errand_submit(&reading->marking);
    submit_blocks(database, reading);
    errand_submit(&reading->numbering);
    return reading;
}

bool stack_tree_finish(Database *database, StackReading *reading)
{
    if (!reading)
        return false;
    errands_wait();
    reader_takes_result(database, reading->failure);
    free(reading->marks.words);
    free(reading->marks.before);
    array_release(&reading->starts);
    free(reading);
    return !database->failure;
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
