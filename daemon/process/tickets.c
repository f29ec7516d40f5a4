#include "process/tickets.h"

#include "base/clock.h"

/* About 100,000 stacks. Threads may take twice that, since a count is lost without its thread. */
#define STACKS_MAX_BYTES (48 * MIB)

/* A woken thread may wait this long for a CPU and still find its waker's stack. Many wakings lead to no switch. */
#define CLAIM_PATIENCE_NS (5 * NS_PER_S)

static size_t frame_count(const Ticket *ticket)
{
    return ticket_is_of_thread(ticket->purpose) ? 0 : ticket->size / sizeof(Frame);
}

static void ticket_free(Tickets *tickets, Ticket *ticket)
{
    if (!ticket)
        return;
    const Frame *frames = ticket->content;
    for (size_t i = 0; i < frame_count(ticket); i++)
        frames[i].file->references--;
    tickets->bytes -= sizeof *ticket + ticket->size;
    free(ticket->content);
    free(ticket);
}

void tickets_release(Tickets *tickets)
{
    MAP_EACH(Ticket, ticket, &tickets->by_number)
        ticket_free(tickets, ticket);
    map_release(&tickets->by_number);
    free(TAKE(tickets->timers));
}

Ticket *tickets_get(const Tickets *tickets, uint64_t number)
{
    return number ? map_get(&tickets->by_number, &number) : NULL;
}

void tickets_drop(Tickets *tickets, uint64_t number)
{
    ticket_free(tickets, map_remove(&tickets->by_number, &number));
}

static bool take_timer_slot(Tickets *tickets, const SampleRecord *record)
{
    if (!tickets->timers && !(tickets->timers = calloc(TIMER_SLOTS, sizeof *tickets->timers)))
        return false;
    Ticket *replaced = tickets_get(tickets, EXCHANGE(tickets->timers[record->timer_slot], record->ticket));
    if (replaced)
        replaced->until_ns = record->header.time_ns + CLAIM_PATIENCE_NS;
    return true;
}

bool tickets_open(Tickets *tickets, const SampleRecord *record)
{
    bool is_thread = ticket_is_of_thread(record->purpose), is_timer = record->purpose == SAMPLE_OF_TIMER;
    if ((is_timer && !take_timer_slot(tickets, record)) || tickets->bytes > STACKS_MAX_BYTES * (is_thread ? 2 : 1) ||
        !record->ticket || tickets_get(tickets, record->ticket))
        return false;
    AUTO(free) Ticket *ticket = malloc(sizeof *ticket);
    if (!ticket)
        return false;
    *ticket = (Ticket){
        .number = record->ticket,
        .purpose = record->purpose,
        .is_pending = true,
        .until_ns = is_timer ? UINT64_MAX : record->until_ns ?: record->header.time_ns + CLAIM_PATIENCE_NS,
        .process = {record->process_start_ns, record->pid},
        .tid = record->tid,
    };
    if (map_put(&tickets->by_number, ticket) < 0)
        return false;
    tickets->bytes += sizeof *ticket;
    return TAKE(ticket);
}

static Ticket *fill(Tickets *tickets, uint64_t number, bool is_thread, const void *content, size_t size)
{
    Ticket *ticket = tickets_get(tickets, number);
    if (!ticket || !ticket->is_pending || is_thread != ticket_is_of_thread(ticket->purpose))
        return NULL;
    if (!(ticket->content = malloc(size + 1))) {
        tickets_drop(tickets, number);
        return NULL;
    }
    memcpy(ticket->content, content, size);
    ticket->size = size;
    ticket->is_pending = false;
    tickets->bytes += size;
    return ticket;
}

void tickets_fill_thread(Tickets *tickets, uint64_t number, Labels labels)
{
    fill(tickets, number, true, labels.bytes, labels.size);
}

void tickets_fill_stack(Tickets *tickets, uint64_t number, const Stack *stack)
{
    if (fill(tickets, number, false, stack->frames, stack->count * sizeof(Frame)))
        for (size_t i = 0; i < stack->count; i++)
            stack->frames[i].file->references++;
}

typedef struct TicketSweep {
    Tickets *tickets;
    uint64_t time_ns;
} TicketSweep;

static bool drop_if_past(void *object, void *context)
{
    const TicketSweep *sweep = context;
    if (((Ticket *)object)->until_ns >= sweep->time_ns)
        return false;
    ticket_free(sweep->tickets, object);
    return true;
}

void tickets_sweep(Tickets *tickets, uint64_t time_ns)
{
    map_filter(&tickets->by_number, drop_if_past, &(TicketSweep){tickets, time_ns});
}

void ticket_copy_stack(const Ticket *ticket, Stack *stack)
{
    const Frame *frames = ticket->content;
    for (size_t i = 0; i < frame_count(ticket); i++)
        stack_push(stack, frames[i].file, frames[i].offset);
}
