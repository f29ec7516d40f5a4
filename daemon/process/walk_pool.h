/*
 * Fills the in-kernel walker's pool (bpf/pool.h) with the processes that samples come from, and their tables. The pool
 * is a cache: whatever is missing from it, or out of date, costs a copy of the stack.
 */
#pragma once

#include "base/interner.h"
#include "bpf/pool.h"
#include "decode/unwinder.h"
#include "process/process_table.h"

#define WALK_POOL_LEAST_BYTES (256 * KIB)

typedef struct WalkPool {
    char *bytes;
    uint32_t size, used;
    uint64_t resets, emptied_ns;
    Interner files;
    IdArray tables; /* the place of each file's */
    ARRAY(PoolRegion) regions;
} WalkPool;

/* `bytes` are zeroed, and outlive the pool. */
WalkPool walk_pool_over(void *bytes, uint32_t size);
void walk_pool_release(WalkPool *pool);

/* Puts the process into the pool, or brings it up to date there, if this sample of it shows that to be worthwhile. */
void walk_pool_consider(WalkPool *pool, Process *process, const SampleRecord *sample, UnwindOutcome outcome);
