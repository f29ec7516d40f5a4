/*
 * The walker's pool: memory that the daemon fills and BPF reads. It begins with __u32 slots[POOL_SLOT_COUNT], each 0 or
 * the place of a PoolProcess; processes and unwind tables follow, and do not change until the whole pool is emptied.
 * BPF may meet any of it out of date or half overwritten. That is harmless: see unwind_add_checksum.
 */
#pragma once

#include <linux/types.h>

#define POOL_SLOT_COUNT 16384
#define POOL_SLOTS_PER_PID 4

/* Beyond the pool's size, a power of two, so that a struct can be read at any masked place. */
#define POOL_SLACK_BYTES 64

#define POOL_MAX_REGION_BITS 12
#define POOL_FRAME_POINTER 0 /* in place of a table */

typedef struct PoolRegion {
    __u64 start;
    __u32 size, file_offset;
    __u32 table, padding;
} PoolRegion;

/* Followed by its regions, sorted. */
typedef struct PoolProcess {
    __u64 start_ns, exec_id;
    __u32 pid, region_count;
} PoolProcess;

static inline __u32 pool_first_slot(__u32 pid)
{
    return pid * POOL_SLOTS_PER_PID % POOL_SLOT_COUNT;
}
