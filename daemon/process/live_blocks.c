#include "process/live_blocks.h"

#include "base/interner.h"

/* A tag is a ticket, which is odd, or else a place, made even. */
static uint32_t place_tag(uint32_t place)
{
    return (place & ~1u) ?: 2;
}

/* Of a block with a stack, or for a ticket of 0 of all the others of a place. */
typedef struct LiveShare {
    uint32_t place, ticket;
    uint64_t bytes, others;
} LiveShare;

typedef struct Settlement {
    uint64_t time_ns;
    ProcessId process;
    Buffer labels;
    bool may_be_freed;
    ARRAY(LiveShare) shares;
} Settlement;

static void settlement_release(Settlement *settlement)
{
    buffer_release(&settlement->labels);
    array_release(&settlement->shares);
}

void live_blocks_release(LiveBlocks *live)
{
    ARRAY_EACH(settlement, &live->unsettled)
        settlement_release(settlement);
    array_release(&live->unsettled);
    tickets_release(&live->tickets);
}

void live_blocks_expect(LiveBlocks *live, const SampleRecord *record, uint64_t others)
{
    if (tickets_open(&live->tickets, record))
        tickets_get(&live->tickets, record->ticket)->others = others;
}

uint32_t live_blocks_tag(LiveBlocks *live, const HitRecord *hit)
{
    Ticket *ticket = hit->ticket & 1 ? tickets_get(&live->tickets, hit->ticket) : NULL;
    if (!ticket)
        return place_tag(hit->place);
    ticket->until_ns = UINT64_MAX;
    ticket->place = place_tag(hit->place);
    return hit->ticket;
}

void live_blocks_untag(void *live, uint32_t tag)
{
    if (tag & 1)
        tickets_drop(&((LiveBlocks *)live)->tickets, tag);
}

typedef struct Count {
    const Tickets *tickets;
    Settlement *settlement;
    Interner places;
    IdArray share_of_place;
    bool has_failed;
} Count;

static void count_block(void *context, uint32_t tag, uint64_t size)
{
    Count *count = context;
    const Ticket *ticket = tag & 1 ? tickets_get(count->tickets, tag) : NULL;
    __auto_type shares = &count->settlement->shares;
    if (ticket) {
        count->has_failed |= ARRAY_PUSH(shares, (LiveShare){ticket->place, tag, size, ticket->others}) < 0;
        return;
    }
    uint32_t id;
    int r = count->has_failed ? -ENOMEM : interner_add(&count->places, &tag, sizeof tag, &id);
    if (r > 0)
        r = ARRAY_PUSH(&count->share_of_place, (uint32_t)shares->count)
                ?: ARRAY_PUSH(shares, (LiveShare){.place = tag});
    if (r < 0)
        count->has_failed = true;
    else
        shares->items[count->share_of_place.items[id]].bytes += size;
}

static int by_place(const void *left, const void *right)
{
    const LiveShare *a = left, *b = right;
    return a->place != b->place ? COMPARE(a->place, b->place) : COMPARE(a->ticket, b->ticket);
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

/* False if it has to wait. */
static bool try_add(LiveBlocks *live, const Settlement *settlement, const LiveShare *share)
{
    const Ticket *ticket = tickets_get(&live->tickets, share->ticket);
    if (ticket && ticket->is_pending)
        return false;
    live->stack.count = 0;
    if (ticket)
        ticket_copy_stack(ticket, &live->stack);
    Sample sample = {&profile_type_inuse_space,      settlement->time_ns,
                     .value = share->bytes,          .process = settlement->process,
                     labels_in(&settlement->labels), .stack = &live->stack};
    if ((!ticket && !push_marker(live, MARKER_NOT_SAMPLED)) ||
        (settlement->may_be_freed && !push_marker(live, MARKER_MAYBE_FREED)))
        live->sink->lose(live->sink, SOURCE_HEAP, LOSS_NO_MEMORY, 1);
    else if (sample.value)
        live->sink->add(live->sink, &sample);
    tickets_drop(&live->tickets, share->ticket);
    return true;
}

void live_blocks_retry(LiveBlocks *live)
{
    size_t unsettled = 0;
    ARRAY_EACH(settlement, &live->unsettled) {
        size_t waiting = 0;
        ARRAY_EACH(share, &settlement->shares)
            if (!try_add(live, settlement, share))
                settlement->shares.items[waiting++] = *share;
        if ((settlement->shares.count = waiting))
            live->unsettled.items[unsettled++] = *settlement;
        else
            settlement_release(settlement);
    }
    live->unsettled.count = unsettled;
}

void live_blocks_settle(LiveBlocks *live, const Heap *heap, const Sample *sample, bool may_be_freed)
{
    Settlement settlement = {sample->time_ns, sample->process, .may_be_freed = may_be_freed};
    buffer_append(&settlement.labels, sample->labels.bytes, sample->labels.size);
    Count count = {&live->tickets, &settlement, INTERNER_OF(uint32_t), .has_failed = settlement.labels.failed};
    heap_each_tagged(heap, count_block, &count);
    interner_release(&count.places);
    array_release(&count.share_of_place);

    ARRAY_SORT(&settlement.shares, by_place);
    ARRAY_EACH(share, &settlement.shares)
        if (!share->ticket)
            share_out(share, settlement.shares.items + settlement.shares.count);
    if (count.has_failed || ARRAY_PUSH(&live->unsettled, settlement) < 0) {
        live->sink->lose(live->sink, SOURCE_HEAP, LOSS_NO_MEMORY, settlement.shares.count);
        settlement_release(&settlement);
    }
    live_blocks_retry(live);
}
