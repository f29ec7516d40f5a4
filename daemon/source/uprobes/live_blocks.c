#include "source/uprobes/live_blocks.h"

#include "base/interner.h"

/* A tag is a stack id, which is odd, or else a call site, made even. */
static uint32_t place_tag(uint32_t place)
{
    return (place & ~1u) ?: 2;
}

/* Of a block with a stack, or for a stack id of 0 of all the others of a place. */
typedef struct LiveShare {
    uint32_t place, stack_id;
    uint64_t bytes, others;
} LiveShare;

typedef ARRAY(LiveShare) LiveShares;

/* A share on its way to the sink. */
typedef struct LiveRecord {
    LiveShare share;
    uint64_t time_ns;
    ProcessId process;
    bool may_be_freed;
    size_t label_bytes;
    char labels[];
} LiveRecord;

void live_blocks_release(LiveBlocks *live)
{
    stack_table_release(&live->stacks);
}

void live_blocks_expect(LiveBlocks *live, const SampleRecord *record, uint64_t others)
{
    StackEntry *entry = stack_table_open(&live->stacks, record, STACK_ENTRY_FRAMES);
    if (entry)
        entry->others = others;
}

uint32_t live_blocks_tag(LiveBlocks *live, const HitRecord *hit)
{
    StackEntry *entry = hit->stack_id & 1 ? stack_table_get(&live->stacks, hit->stack_id) : NULL;
    if (!entry)
        return place_tag(hit->place);
    entry->until_ns = UINT64_MAX;
    entry->site = place_tag(hit->place);
    return hit->stack_id;
}

void live_blocks_untag(void *live, uint32_t tag)
{
    if (tag & 1)
        stack_table_drop(&((LiveBlocks *)live)->stacks, tag);
}

typedef struct BlockCount {
    const StackTable *stacks;
    LiveShares shares;
    Interner places;
    IdArray share_of_place;
    int result;
} BlockCount;

static void block_count_release(BlockCount *count)
{
    array_release(&count->shares);
    interner_release(&count->places);
    array_release(&count->share_of_place);
}

static int add_block(BlockCount *count, uint32_t tag, uint64_t size)
{
    const StackEntry *entry = tag & 1 ? stack_table_get(count->stacks, tag) : NULL;
    if (entry)
        return ARRAY_PUSH(&count->shares, (LiveShare){entry->site, tag, size, entry->others});

    uint32_t id;
    int is_new = interner_add(&count->places, &tag, sizeof tag, &id);
    if (is_new < 0)
        return is_new;
    if (is_new && (ARRAY_PUSH(&count->share_of_place, (uint32_t)count->shares.count) < 0 ||
                   ARRAY_PUSH(&count->shares, (LiveShare){.place = tag}) < 0))
        return -ENOMEM;
    count->shares.items[count->share_of_place.items[id]].bytes += size;
    return 0;
}

static void count_block(void *context, uint32_t tag, uint64_t size)
{
    BlockCount *count = context;
    if (count->result == 0)
        count->result = add_block(count, tag, size);
}

static int by_place(const void *left, const void *right)
{
    const LiveShare *a = left, *b = right;
    return a->place != b->place ? COMPARE(a->place, b->place) : COMPARE(a->stack_id, b->stack_id);
}

/* Moves the bytes of `bare` to the stacks that follow it, by what each stands for. */
static void share_out(LiveShare *bare, const LiveShare *limit)
{
    uint64_t all = 0, seen = 0, given = 0;
    LiveShare *end = bare + 1;
    for (; end < limit && end->place == bare->place; end++)
        all += end->others;
    for (LiveShare *share = bare + 1; all && share < end; share++) {
        seen += share->others;
        uint64_t due = (uint64_t)((unsigned __int128)bare->bytes * seen / all);
        share->bytes += due - EXCHANGE(given, due);
    }
    bare->bytes -= given;
}

static bool push_marker(LiveBlocks *live, const char *name)
{
    Binary *marker = binaries_named(live->binaries, FILE_MARKER, name);
    if (marker)
        stack_push(&live->stack, &marker->file, FRAME_NO_OFFSET);
    return marker;
}

static void finish_share(void *owner, const void *bytes)
{
    LiveBlocks *live = owner;
    const LiveRecord *record = bytes;
    const StackEntry *entry = stack_table_get(&live->stacks, record->share.stack_id);
    bool has_stack = entry && !entry->is_pending;
    live->stack.count = 0;
    if (has_stack)
        stack_entry_copy(entry, &live->stack);
    Sample sample = {
        .type = &profile_type_inuse_space,
        .time_ns = record->time_ns,
        .value = record->share.bytes,
        .process = record->process,
        .labels = {record->labels, record->label_bytes},
        .stack = &live->stack,
    };
    if ((!has_stack && !push_marker(live, MARKER_NOT_SAMPLED)) ||
        (record->may_be_freed && !push_marker(live, MARKER_MAYBE_FREED)))
        live->sink->lose(live->sink, SOURCE_HEAP, LOSS_NO_MEMORY, 1);
    else if (sample.value)
        live->sink->add(live->sink, &sample);
    stack_table_drop(&live->stacks, record->share.stack_id);
}

void live_blocks_init(LiveBlocks *live, Binaries *binaries, Sink *sink)
{
    live->binaries = binaries;
    live->sink = sink;
    live->stacks = stack_table_make(finish_share, live);
}

void live_blocks_settle(LiveBlocks *live, const Heap *heap, const Sample *sample, bool may_be_freed)
{
    SCOPED(block_count_release) BlockCount count = {.stacks = &live->stacks, .places = INTERNER_OF(uint32_t)};
    heap_each_tagged(heap, count_block, &count);
    size_t size = sizeof(LiveRecord) + sample->labels.size;
    AUTO(free) LiveRecord *record = malloc(size);
    if (count.result < 0 || !record)
        return live->sink->lose(live->sink, SOURCE_HEAP, LOSS_NO_MEMORY, count.shares.count);

    LiveShares *shares = &count.shares;
    ARRAY_SORT(shares, by_place);
    ARRAY_EACH(share, shares)
        if (!share->stack_id)
            share_out(share, shares->items + shares->count);

    *record = (LiveRecord){.time_ns = sample->time_ns,
                           .process = sample->process,
                           .may_be_freed = may_be_freed,
                           .label_bytes = sample->labels.size};
    memcpy(record->labels, sample->labels.bytes, sample->labels.size);
    ARRAY_EACH(share, shares) {
        record->share = *share;
        stack_table_submit(&live->stacks, (References){{share->stack_id}, UINT64_MAX}, record, size);
    }
}
