#include "store/format/stack_block.h"

#include "base/bits.h"
#include "store/format/chunk.h"

typedef struct NodeBlock {
    Cursor bytes;
    uint32_t first;
    const uint32_t *starts;
    uint32_t parents[64]; /* of the stacks in one word */
} NodeBlock;

/* It may also see some that are just outside. */
static bool has_marks(const uint64_t *words, uint32_t first, uint32_t limit)
{
    for (uint32_t word = first / 64; first < limit && word <= (limit - 1) / 64; word++)
        if (words[word])
            return true;
    return false;
}

static inline Cursor node_at(const NodeBlock *block, uint32_t id)
{
    return (Cursor){block->bytes.at + block->starts[id - block->first], block->bytes.end, false};
}

/* For the stacks of one word, from `id` up to `limit`: a bit for each whose parent is the one just before. */
static uint64_t find_followers(const NodeBlock *block, uint32_t id, uint32_t limit)
{
    uint8_t heads[64];
    memset(heads, 1, sizeof heads);
    const uint8_t *bytes = block->bytes.at;
    const uint32_t *starts = &block->starts[id - block->first];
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
static bool read_word(NodeBlock *block, uint32_t id, uint32_t limit, uint64_t *words, PathNodes *tree)
{
    uint32_t base = id & ~63u, *parents = block->parents;
    uint64_t *word = &words[id / 64], own = UINT64_MAX << id % 64 & UINT64_MAX >> (base + 64 - limit);
    if (!(*word & own))
        return true;
    uint64_t followers = find_followers(block, id, limit);
    for (uint64_t done = followers;;) {
        *word = with_lines(*word, followers);
        uint64_t heads = *word & own & ~done;
        if (!heads)
            break;
        done |= heads;
        for (; heads; heads &= heads - 1) {
            uint32_t bit = (uint32_t)__builtin_ctzll(heads);
            Cursor bytes = node_at(block, base + bit);
            PathNode node;
            if (!stack_node_decode(&bytes, base + bit, &node))
                return false;
            parents[bit] = node.parent;
            stack_mark(words, node.parent);
        }
    }
    if (*word & followers & 1)
        stack_mark(words, base - 1);

    tree->count += bits_count(*word & own);
    PathNode *node = tree->items + tree->count;
    for (uint64_t left = *word & own; left; left &= left - 1) {
        uint32_t bit = (uint32_t)__builtin_ctzll(left), follows = -(uint32_t)(followers >> bit & 1);
        Cursor bytes = node_at(block, base + bit);
        uint64_t step = cursor_varint(&bytes) >> 1;
        if (bytes.failed || step >= UINT32_MAX)
            return false;
        *--node = (PathNode){((base + bit - 1) & follows) | (parents[bit] & ~follows), (uint32_t)step};
    }
    return true;
}

int stack_block_read(StackBlock stored, uint64_t *words, IdArray *starts, PathNodes *tree)
{
    if (!has_marks(words, stored.first, stored.limit))
        return 0;
    size_t size = (size_t)(stored.bytes.end - stored.bytes.at);
    if (ARRAY_RESERVE(starts, size + STACK_STARTS_SPARE) < 0 || ARRAY_RESERVE(tree, tree->count + size) < 0)
        return -ENOMEM;
    if (!stored.first || stored.limit - stored.first > stack_nodes_find(stored.bytes, starts->items))
        return -EBADMSG;
    NodeBlock block = {stored.bytes, stored.first, .starts = starts->items};
    for (uint32_t id, limit = stored.limit; limit > block.first; limit = id) {
        id = MAXIMUM((limit - 1) & ~63u, block.first);
        if (!read_word(&block, id, limit, words, tree))
            return -EBADMSG;
    }
    return 0;
}
