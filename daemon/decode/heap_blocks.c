#include "decode/heap_blocks.h"

#define FIRST_SLOTS 64

/* A smaller table is not worth shrinking. */
#define SHRINK_FROM_SLOTS 65536

void heap_blocks_release(HeapBlocks *blocks)
{
    *blocks->budget += blocks->slot_count * sizeof *blocks->slots;
    free(blocks->slots);
    *blocks = (HeapBlocks){.budget = blocks->budget};
}

static int resize(HeapBlocks *blocks, size_t slot_count)
{
    HeapBlocks resized = {blocks->budget, NULL, blocks->count, slot_count, (unsigned)__builtin_clzll(slot_count) + 1};
    size_t bytes = slot_count * sizeof(HeapBlock);
    if (bytes > *blocks->budget + blocks->slot_count * sizeof(HeapBlock))
        return -E2BIG;
    resized.slots = calloc(slot_count, sizeof(HeapBlock));
    if (!resized.slots)
        return -ENOMEM;
    for (size_t i = 0; i < blocks->slot_count; i++)
        if (blocks->slots[i].address)
            *heap_blocks_slot(&resized, blocks->slots[i].address) = blocks->slots[i];
    heap_blocks_release(blocks);
    *blocks = resized;
    *blocks->budget -= bytes;
    return 0;
}

int heap_blocks_grow(HeapBlocks *blocks)
{
    return resize(blocks, MAXIMUM(2 * blocks->slot_count, FIRST_SLOTS));
}

/* Each later block of the run moves into the hole, unless that lies before its home. */
void heap_blocks_remove(HeapBlocks *blocks, HeapBlock *block)
{
    size_t mask = blocks->slot_count - 1, hole = (size_t)(block - blocks->slots);
    for (size_t at = (hole + 1) & mask; blocks->slots[at].address; at = (at + 1) & mask)
        if (((at - heap_blocks_home(blocks, blocks->slots[at].address)) & mask) >= ((at - hole) & mask)) {
            blocks->slots[hole] = blocks->slots[at];
            hole = at;
        }
    blocks->slots[hole].address = 0;
    blocks->count--;
    if (blocks->count < blocks->slot_count / 32 && blocks->slot_count >= SHRINK_FROM_SLOTS)
        (void)resize(blocks, blocks->slot_count / 4);
}
