/* Decodes only the marked nodes of one block of stacks. The marks are a bit for each of the segment's stacks. */
#pragma once

#include "base/buffer.h"
#include "model/profile/path_table.h"

typedef struct StackBlock {
    Cursor bytes;
    uint32_t first, limit; /* its first stack, and the one from which on none is wanted */
} StackBlock;

static inline void stack_mark(uint64_t *words, uint32_t id)
{
    words[id / 64] |= (uint64_t)1 << id % 64;
}

/*
 * Marks the parents of its marked stacks, and appends all of its own that are marked then, last first, with the
 * segment's ids. `starts` is room to use again. 0, -ENOMEM, or -EBADMSG for damage.
 */
int stack_block_read(StackBlock stored, uint64_t *words, IdArray *starts, PathNodes *tree);
