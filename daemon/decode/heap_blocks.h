/* The live blocks of a heap, by address: an open table that follows their number up and down. */
#pragma once

#include "base/macros.h"

typedef struct HeapBlock {
    uint64_t address; /* 0 in a free slot */
    uint64_t size;
    uint64_t ordinal; /* how many allocations came before it */
    int64_t time_ns;
    uint32_t tag;
    bool has_displaced; /* it took the address of a block that was thought to be live */
} HeapBlock;

/* Set the budget, and zero the rest. */
typedef struct HeapBlocks {
    size_t *budget; /* in bytes, and shared with others */
    HeapBlock *slots;
    size_t count, slot_count;
    unsigned shift;
} HeapBlocks;

void heap_blocks_release(HeapBlocks *blocks);

/* Makes room for one more: 0, -ENOMEM, or -E2BIG past the budget. */
int heap_blocks_grow(HeapBlocks *blocks);

static inline int heap_blocks_reserve(HeapBlocks *blocks)
{
    return 2 * blocks->count < blocks->slot_count ? 0 : heap_blocks_grow(blocks);
}

static inline size_t heap_blocks_home(const HeapBlocks *blocks, uint64_t address)
{
    return address * 0x9e3779b97f4a7c15 >> blocks->shift;
}

/* The block at an address that is not 0, or else the free slot for it. There must be slots. */
static inline HeapBlock *heap_blocks_slot(const HeapBlocks *blocks, uint64_t address)
{
    size_t at = heap_blocks_home(blocks, address);
    while (blocks->slots[at].address && blocks->slots[at].address != address)
        at = (at + 1) & (blocks->slot_count - 1);
    return &blocks->slots[at];
}

/* Other blocks may move. */
void heap_blocks_remove(HeapBlocks *blocks, HeapBlock *block);
