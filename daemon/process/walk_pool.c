#include "process/walk_pool.h"

#include <assert.h>

#include "base/log.h"
#include "process/binaries.h"

#define SLOTS_BYTES (POOL_SLOT_COUNT * sizeof(uint32_t))
#define NO_ROOM UINT32_MAX

/* Brief processes never get here, and so cost the pool nothing. */
#define SAMPLES_BEFORE_OFFER 8

/* Copying a stack of so many pages costs less than walking it. */
#define CHEAP_PAGES 8

/* A process's first offers come quickly, as its libraries turn up. One whose code keeps changing is then held back. */
#define PROMPT_OFFERS 16
#define OFFER_PAUSE_NS NS_PER_S

/* A full pool is emptied no sooner than this: for stacks that a copy cannot hold, and for others. */
#define NEEDED_RESET_PAUSE_NS NS_PER_MINUTE
#define WANTED_RESET_PAUSE_NS (15 * NS_PER_MINUTE)

typedef struct Offer {
    WalkPool *pool;
    uint32_t limit;  /* how far the pool may be filled */
    bool lacks_room; /* that an empty pool would have */
} Offer;

WalkPool walk_pool_over(void *bytes, uint32_t size)
{
    return (WalkPool){.bytes = bytes, .size = size, .used = SLOTS_BYTES, .files = INTERNER_OF(FileId)};
}

void walk_pool_release(WalkPool *pool)
{
    interner_release(&pool->files);
    array_release(&pool->tables);
    array_release(&pool->regions);
}

static uint32_t allocate(Offer *offer, size_t size)
{
    WalkPool *pool = offer->pool;
    assert(offer->limit <= pool->size);
    size = ALIGN_UP(size, 8);
    if (pool->used + size <= offer->limit)
        return EXCHANGE(pool->used, pool->used + (uint32_t)size);
    offer->lacks_room |= SLOTS_BYTES + size <= offer->limit;
    return NO_ROOM;
}

static uint32_t place_table(Offer *offer, const Binary *binary)
{
    WalkPool *pool = offer->pool;
    uint32_t id;
    if (interner_find(&pool->files, &binary->file.id, sizeof(FileId), &id))
        return pool->tables.items[id];
    uint32_t place = allocate(offer, unwind_table_walk_bytes(binary->table));
    if (place == NO_ROOM || ARRAY_RESERVE(&pool->tables, pool->tables.count + 1) < 0 ||
        interner_add(&pool->files, &binary->file.id, sizeof(FileId), &id) < 0)
        return NO_ROOM;
    memcpy(pool->bytes + place, binary->table->header, unwind_table_walk_bytes(binary->table));
    assert(id == pool->tables.count);
    pool->tables.items[pool->tables.count++] = place;
    return place;
}

/* Only the mappings that samples have passed through know their file. */
static void add_regions(Offer *offer, const AddressSpace *space, const Regions *regions)
{
    ARRAY_EACH(region, regions) {
        const Mapping *mapping = region->mapping;
        const Binary *binary = mapping->file ? CONTAINER_OF(mapping->file, Binary, file) : NULL;
        uint64_t size = region->end - region->start, offset = region->start - mapping->start + mapping->offset;
        if (!binary || mapping->lacks_frame_pointers || address_space_find(space, region->start) != mapping ||
            size > UINT32_MAX || offer->pool->regions.count == 1u << POOL_MAX_REGION_BITS)
            continue;
        uint32_t table = NO_ROOM;
        if (mapping->is_generated)
            table = POOL_FRAME_POINTER;
        else if (binary->table && offset + size <= UINT32_MAX)
            table = place_table(offer, binary);
        if (table != NO_ROOM)
            (void)ARRAY_PUSH(&offer->pool->regions,
                             (PoolRegion){region->start, (uint32_t)size, (uint32_t)offset, table, 0});
    }
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const PoolRegion *)left)->start, ((const PoolRegion *)right)->start);
}

static const PoolProcess *process_at(const WalkPool *pool, uint32_t place)
{
    return (const void *)(pool->bytes + place);
}

/* The slot that has the pid, or else the one that was filled longest ago. */
static uint32_t *slot_for(const WalkPool *pool, uint32_t pid)
{
    uint32_t *slots = (uint32_t *)(void *)pool->bytes + pool_first_slot(pid), *oldest = slots;
    for (uint32_t *slot = slots; slot < slots + POOL_SLOTS_PER_PID; slot++) {
        if (*slot && process_at(pool, *slot)->pid == pid)
            return slot;
        oldest = *slot < *oldest ? slot : oldest;
    }
    return oldest;
}

static void publish(Offer *offer, const Process *process)
{
    WalkPool *pool = offer->pool;
    pool->regions.count = 0;
    add_regions(offer, process->space, &process->space->regions);
    if (process->space->origin)
        add_regions(offer, process->space, &process->space->origin->regions);
    ARRAY_SORT(&pool->regions, by_start);

    PoolProcess header = {process->start_ns, process->exec_id, process->pid, (uint32_t)pool->regions.count};
    size_t bytes = pool->regions.count * sizeof(PoolRegion);
    uint32_t *slot = slot_for(pool, process->pid);
    if (!bytes || (*slot && memcmp(process_at(pool, *slot), &header, sizeof header) == 0 &&
                   memcmp(process_at(pool, *slot) + 1, pool->regions.items, bytes) == 0))
        return;
    uint32_t place = allocate(offer, sizeof header + bytes);
    if (place == NO_ROOM)
        return;
    memcpy(pool->bytes + place, &header, sizeof header);
    memcpy(pool->bytes + place + sizeof header, pool->regions.items, bytes);
    __atomic_store_n(slot, place, __ATOMIC_RELEASE);
}

static void empty(WalkPool *pool, uint64_t now_ns)
{
    memset(pool->bytes, 0, SLOTS_BYTES);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    interner_release(&pool->files);
    pool->tables.count = 0;
    pool->used = SLOTS_BYTES;
    pool->emptied_ns = now_ns;
    pool->resets++;
}

static uint32_t current_place(const WalkPool *pool, const Process *process)
{
    uint32_t place = *slot_for(pool, process->pid);
    const PoolProcess *known = process_at(pool, place);
    bool is_same =
        known->pid == process->pid && known->start_ns == process->start_ns && known->exec_id == process->exec_id;
    return is_same ? place : 0;
}

void walk_pool_consider(WalkPool *pool, Process *process, const SampleRecord *sample, UnwindOutcome outcome)
{
    uint64_t now_ns = sample->header.time_ns;
    bool is_needed = outcome == UNWOUND_PAST_COPY || outcome == UNWOUND_REMAPPED;
    bool is_wanted = !(sample->flags & SAMPLE_WALKED_WHOLE) &&
                     (sample->page_count > CHEAP_PAGES || sample->flags & SAMPLE_COPY_FROM_LEAF);
    if (!is_needed) {
        if (!is_wanted)
            return;
        process->walker.copies++;
        if (process->walker.copies < SAMPLES_BEFORE_OFFER)
            return;
    }
    if (sample->pool_place != current_place(pool, process))
        return; /* it says nothing of what the pool holds now */
    if (process->walker.pool_resets != pool->resets || (is_needed && !process->walker.is_needed))
        process->walker.offers = 0;
    if (process->walker.offers >= PROMPT_OFFERS && now_ns < process->walker.offered_ns + OFFER_PAUSE_NS)
        return;
    process->walker.offers++;
    process->walker.offered_ns = now_ns;
    process->walker.is_needed |= is_needed;
    is_needed = process->walker.is_needed;

    /* Half of the pool is kept for the stacks that need it. */
    Offer offer = {.pool = pool, .limit = is_needed ? pool->size : pool->size / 2};
    publish(&offer, process);
    pool->emptied_ns = pool->emptied_ns ?: now_ns;
    if (offer.lacks_room && now_ns >= pool->emptied_ns + (is_needed ? NEEDED_RESET_PAUSE_NS : WANTED_RESET_PAUSE_NS)) {
        log_debug("the walker's pool is full, and is emptied to make room for process %u", process->pid);
        empty(pool, now_ns);
        publish(&offer, process);
    }
    process->walker.pool_resets = pool->resets;
}
