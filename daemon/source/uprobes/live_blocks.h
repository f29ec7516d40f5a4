/*
 * Makes inuse_space. Every live block is known, with the place that allocated it, and some have a stack. A place's
 * bytes are shared out among the stacks of its blocks that are still live, so none goes to a stack that has freed all.
 */
#pragma once

#include "decode/heap.h"
#include "process/binaries.h"
#include "process/stack_table.h"

typedef struct LiveBlocks {
    Binaries *binaries;
    Sink *sink;
    StackTable stacks;
    Stack stack;
} LiveBlocks;

void live_blocks_init(LiveBlocks *live, Binaries *binaries, Sink *sink);
void live_blocks_release(LiveBlocks *live);

/* For an allocation's stack, which has yet to be unwound. Its entry is then filled like any. */
void live_blocks_expect(LiveBlocks *live, const SampleRecord *record, uint64_t others);

/* The tag for a block's HeapCall, and what its HeapOptions do with that. */
uint32_t live_blocks_tag(LiveBlocks *live, const HitRecord *hit);
void live_blocks_untag(void *live, uint32_t tag);

/* Delivers what is live in a heap, with the time, the process and the labels of `sample`. */
void live_blocks_settle(LiveBlocks *live, const Heap *heap, const Sample *sample, bool may_be_freed);
