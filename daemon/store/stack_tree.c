/* Goes from the last block to the first, since each node marks an earlier one. A bit for each stack stays in the cache.
 */
#include "store/stack_tree.h"

#include "base/bits.h"
#include "base/errand.h"
#include "store/reader.h"

/* A first guess, so that the tree is seldom copied as it grows. */
#define NODES_PER_ITEM 3

/* Blocks are small, and are handed over about this many bytes at a time. */
#define BATCH_BYTES (96 * KIB)

typedef struct Marks {
    uint64_t *words;
    uint32_t *before; /* for each word: the marks in those before it */
} Marks;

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
    uint32_t parents[64]; /* of the stacks in one word */
} Block;

static inline Cursor node_at(const Block *block, uint32_t id)
{
    return (Cursor){block->bytes.at + block->starts.items[id - block->first], block->bytes.end, false};
}

/* For the stacks of one word, from `id` up to `limit`: a bit for each whose parent is the one just before. */
static uint64_t find_followers(const Block *block, uint32_t id, uint32_t limit)
{
    uint8_t heads[64];
    memset(heads, 1, sizeof heads);
    const uint8_t *bytes = block->bytes.at;
    const uint32_t *starts = &block->starts.items[id - block->first];
    uint8_t *head = &heads[id % 64];
#pragma GCC unroll 8
    for (size_t i = 0; i < limit - id; i++)
        head[i] = bytes[starts[i]];
    return ~bits_gather(heads, 0);
}

/* Adds the whole line of followers that each mark ends, and that line's own parent if it is in the word. */
static uint64_t with_lines(uint64_t marks, uint64_t followers)
{
#pragma GCC unroll 6
    for (unsigned shift = 1; shift < 64; shift *= 2) {
        marks |= (marks & followers) >> shift;
        followers &= followers << shift;
    }
    return marks;
}

/*
 * Marks the parents of the marked stacks of one word, from `id` up to `limit`, and appends those stacks, last first, to
 * a tree that has room. All are known before the first is decoded, so that none waits for another.
 */
static bool read_word(Block *block, uint32_t id, uint32_t limit, uint64_t *words, PathNodes *tree)
{
    uint32_t base = id & ~63u, *parents = block->parents;
    uint64_t *word = &words[id / 64], own = UINT64_MAX << id % 64 & UINT64_MAX >> (base + 64 - limit);
    if (!(*word & own))
        return true;
    uint64_t followers = find_followers(block, id, limit);
    for (uint64_t done = followers, heads; (heads = (*word = with_lines(*word, followers)) & own & ~done);)
        for (done |= heads; heads; heads &= heads - 1) {
            uint32_t place = (uint32_t)__builtin_ctzll(heads);
            Cursor bytes = node_at(block, base + place);
            PathNode node;
            if (!stack_node_decode(&bytes, base + place, &node))
                return false;
            mark(words, parents[place] = node.parent);
        }
    if (*word & followers & 1)
        mark(words, base - 1);

    tree->count += bits_count(*word & own);
    PathNode *node = tree->items + tree->count;
    for (uint64_t left = *word & own; left; left &= left - 1) {
        uint32_t place = (uint32_t)__builtin_ctzll(left), follows = -(uint32_t)(followers >> place & 1);
        Cursor bytes = node_at(block, base + place);
        uint64_t step = cursor_varint(&bytes) >> 1;
        if (bytes.failed || step >= UINT32_MAX)
            return false;
        *--node = (PathNode){((base + place - 1) & follows) | (parents[place] & ~follows), (uint32_t)step};
    }
    return true;
}

static bool read_block(Block *block, uint32_t limit, uint64_t *words, PathNodes *tree)
{
    for (uint32_t id; limit > block->first; limit = id) {
        id = MAXIMUM((limit - 1) & ~63u, block->first);
        if (!read_word(block, id, limit, words, tree))
            return false;
    }
    return true;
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
    Block block;
    int failure; /* -ENOMEM, or -EBADMSG for damage */
};

typedef struct BlockHead {
    uint32_t first, size;
} BlockHead;

typedef struct Batch {
    Errand errand;
    StackReading *reading;
    Buffer blocks; /* each after its head */
} Batch;

static void mark_items(Errand *errand)
{
    StackReading *reading = CONTAINER_OF(errand, StackReading, marking);
    uint64_t *words = reading->marks.words;
    const TallyItems items = *reading->items;
    mark(words, 0);
    ARRAY_EACH(item, &items)
        mark(words, item->stack);
    reading->failure = ARRAY_RESERVE(reading->tree, MINIMUM(NODES_PER_ITEM * items.count, reading->limit));
}

static int read_marked(StackReading *reading, uint32_t first, Cursor bytes)
{
    uint32_t limit = EXCHANGE(reading->limit, MINIMUM(reading->limit, first));
    if (!has_marks(reading->marks.words, first, limit))
        return 0;
    Block *block = &reading->block;
    block->first = first;
    block->bytes = bytes;
    size_t size = (size_t)(bytes.end - bytes.at);
    if (ARRAY_RESERVE(&block->starts, size + STACK_STARTS_SPARE) < 0 ||
        ARRAY_RESERVE(reading->tree, reading->tree->count + size) < 0)
        return -ENOMEM;
    return first && limit - first <= stack_nodes_find(bytes, block->starts.items) &&
                   read_block(block, limit, reading->marks.words, reading->tree)
               ? 0
               : -EBADMSG;
}

static void read_batch(Errand *errand)
{
    AUTO(free) Batch *batch = CONTAINER_OF(errand, Batch, errand);
    StackReading *reading = batch->reading;
    if (batch->blocks.failed)
        reading->failure = -ENOMEM;
    for (size_t at = 0; !reading->failure && at < batch->blocks.size;) {
        BlockHead head;
        memcpy(&head, batch->blocks.bytes + at, sizeof head);
        reading->failure =
            read_marked(reading, head.first, cursor_over(batch->blocks.bytes + at + sizeof head, head.size));
        at += sizeof head + head.size;
    }
    buffer_release(&batch->blocks);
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
        buffer_reserve(&batch->blocks, BATCH_BYTES + BATCH_BYTES / 4);
        while (batch->blocks.size < BATCH_BYTES && (goes_on = !batch->blocks.failed && database_row(database, rows))) {
            Cursor bytes = column_bytes(rows, 1);
            BlockHead head = {column_id(rows, 0), (uint32_t)(bytes.end - bytes.at)};
            buffer_append(&batch->blocks, &head, sizeof head);
            buffer_append(&batch->blocks, bytes.at, head.size);
        }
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
    array_release(&reading->block.starts);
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
