/* Walks the current task's user stack with the tables in the pool, as far as they go. */
#pragma once

#include "bpf/pool.h"
#include "bpf/task.h"
#include "bpf/unwind.h"

#define WALK_FRAMES_PER_CLOCK_READ 64

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, POOL_SLACK_BYTES); /* the daemon puts its own map in this one's place */
} walk_pool SEC(".maps");

/* It lives in a map, where the verifier does not follow its values from round to round. */
typedef struct Walk {
    UnwindState state;
    PoolRegion region; /* of the last frame, and most often of the next */
    __u64 deadline_ns;
    __u64 anchor, last_sp; /* see SampleRecord; and the stack pointer of the frame that was walked last */
    __u32 anchor_depth;
    __u32 regions, region_count;
    __u32 count;
    __u8 is_whole, changed_stack;
    __u64 frames[UNWIND_MAX_FRAMES];
} Walk;

static __always_inline const char *walk_pool_bytes(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&walk_pool, &zero);
}

static __always_inline const void *pool_at(const char *pool, __u64 place)
{
    barrier_var(place);
    return pool + (place & settings.walk_pool_mask);
}

/* All ones if a <= b, both below 2^63, and otherwise 0. A branch here would double the verifier's work at each step. */
static __always_inline __u64 ones_unless_above(__u64 a, __u64 b)
{
    __u64 is_above = (b - a) >> 63;
    barrier_var(is_above);
    return is_above - 1;
}

/* The place of the last region that starts at or below `address`. Global functions are verified once, by themselves. */
__noinline __u32 walk_find_region(__u64 first, __u64 count, __u64 address)
{
    const char *pool = walk_pool_bytes();
    for (int step = 0; pool && step < POOL_MAX_REGION_BITS && count > 1; step++) {
        __u64 half = count / 2, bytes = half * sizeof(PoolRegion);
        first += bytes & ones_unless_above(*(const __u64 *)pool_at(pool, first + bytes), address);
        count -= half;
    }
    return (__u32)first;
}

/* The place of the rule for an offset in a file, or 0. */
__noinline __u32 walk_find_rule(__u64 table, __u64 offset)
{
    const char *pool = walk_pool_bytes();
    if (!pool)
        return 0;
    const UnwindTableHeader *header = pool_at(pool, table);
    __u64 page = offset >> UNWIND_PAGE_BITS, rules = table + sizeof *header;
    if (page >= header->page_count)
        return 0;
    __u64 first_rows = rules + header->rule_count * sizeof(UnwindRule);
    const __u32 *first_row = pool_at(pool, first_rows + page * sizeof(__u32));

    /* The row before the page's first holds until then. */
    __u64 row = first_rows + ((__u64)header->page_count + first_row[0]) * sizeof(__u32);
    __u64 count = first_row[1] - first_row[0] + 1, key = (offset & 0xffff) << 16 | 0xffff;
    for (int step = 0; step <= UNWIND_PAGE_BITS && count > 1; step++) {
        __u64 half = count / 2, bytes = half * sizeof(__u32);
        row += bytes & ones_unless_above(*(const __u32 *)pool_at(pool, row + bytes), key);
        count -= half;
    }
    return (__u32)(rules + (*(const __u32 *)pool_at(pool, row) & 0xffff) * sizeof(UnwindRule));
}

static __always_inline int walk_read(void *memory __attribute__((unused)), __u64 address, __u64 *words, __u32 bytes)
{
    return (int)bpf_probe_read_user(words, bytes, (void *)address);
}

/* The last of `depth` walked frames lies between its own stack pointer and its caller's. */
static __always_inline void walk_seek_anchor(Walk *walk, __u32 depth)
{
    __u64 sp = walk->state.registers[ARCH_SP];
    __u64 ones_if_inside = ones_unless_above(walk->last_sp, walk->anchor) & ~ones_unless_above(sp, walk->anchor);
    walk->anchor_depth |= depth & ones_if_inside;
    walk->last_sp = sp;
}

/* A bpf_loop callback: 0 goes on. */
static long walk_frame(__u32 index, Walk **context)
{
    Walk *walk = *context;
    walk_seek_anchor(walk, index);
    const char *pool = walk_pool_bytes();
    __u64 address = unwind_address(&walk->state);
    if (!pool || address >> UNWIND_ADDRESS_BITS ||
        (index % WALK_FRAMES_PER_CLOCK_READ == WALK_FRAMES_PER_CLOCK_READ - 1 &&
         bpf_ktime_get_ns() > walk->deadline_ns))
        return 1;

    PoolRegion *region = &walk->region;
    if (address - region->start >= region->size) {
        *region = *(const PoolRegion *)pool_at(pool, walk_find_region(walk->regions, walk->region_count, address));
        if (address - region->start >= region->size)
            return 1;
    }
    UnwindRule rule = unwind_rule_frame_pointer();
    if (region->table != POOL_FRAME_POINTER) {
        __u32 place = walk_find_rule(region->table, address - region->start + region->file_offset);
        if (!place)
            return 1;
        rule = *(const UnwindRule *)pool_at(pool, place);
    }

    __u64 at = index;
    barrier_var(at);
    walk->frames[at % UNWIND_MAX_FRAMES] = unwind_add_checksum(address, rule);
    walk->changed_stack |= unwind_may_change_stack(rule);
    UnwindStep step = unwind_step(&walk->state, rule, walk_read, 0);
    walk->is_whole = step == UNWIND_STEP_ROOT;
    walk->count += step == UNWIND_STEP_CALLER || step == UNWIND_STEP_ROOT;
    return step != UNWIND_STEP_CALLER;
}

/* Walks if the sample's process is in the pool, and notes in the sample where. */
static __always_inline void walk_stack(Walk *walk, SampleRecord *record)
{
    const char *pool = settings.walk_pool_mask ? walk_pool_bytes() : 0;
    walk->count = 0;
    walk->is_whole = 0;
    walk->changed_stack = 0;
    if (!pool)
        return;

    const __u32 *slots = pool_at(pool, pool_first_slot(record->pid) * sizeof(__u32));
    for (int i = 0; i < POOL_SLOTS_PER_PID; i++) {
        __u32 place = slots[i];
        const PoolProcess *process = pool_at(pool, place);
        if (place && process->pid == record->pid && process->start_ns == record->process_start_ns &&
            process->exec_id == record->exec_id) {
            record->pool_place = place;
            walk->regions = place + sizeof *process;
            walk->region_count = process->region_count;
            break;
        }
    }
    if (!record->pool_place)
        return;
    walk->state = record->state;
    walk->region.size = 0;
    walk->deadline_ns = record->header.time_ns + settings.walk_max_ns;
    walk->anchor = record->anchor;
    walk->anchor_depth = 0;
    bpf_loop(UNWIND_MAX_FRAMES, walk_frame, &walk, 0);
    record->anchor_depth = walk->anchor_depth;
}
