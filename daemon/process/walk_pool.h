/*
 * The in-kernel walker's pool: which processes get into it, and when it is emptied. bpf/pool.h has its format.
 *
 * A sample normally brings a copy of its stack, which the daemon walks. A copy holds at most 64 KiB, and a large one is
 * costly. For a process in the pool, BPF walks the stack itself (bpf/walk.h), and copies only what it could not walk.
 * The pool has the process's executable regions for that, and the unwind table of each of their files.
 *
 * It is only a cache: whatever is missing from it, or out of date, costs a copy of the stack. BPF adds a checksum of
 * the rule that it used to each frame, and the daemon compares that with its own tables. So the pool needs no lock, may
 * lag behind mmap, and may be emptied under a running walk.
 *
 * A process is offered to the pool when its finished samples show one of these:
 * - It needs it: a stack went past the end of the copy, or was walked with stale regions. It may fill the whole pool.
 * - It wants it: several of its copies were large. It may fill only the first half.
 * Small stacks stay out. Between two ticks the tables leave the CPU's cache, so copying those is cheaper than walking.
 * An offer has only the regions that samples have passed through, so a process is offered again as more turn up.
 *
 * The pool is only appended to. A changed process is written anew, and one store then points its slot there. When there
 * is no room, the whole pool is emptied and fills up again from later samples. A pause between those resets rules out
 * thrashing, and there is no allocator or eviction order to get wrong.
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
