#include "process/charges.h"

/* A charge may wait in the kernel's map for as long as a window lasts. */
#define FLUSH_PATIENCE_NS (11 * NS_PER_MINUTE)

void charges_init(Charges *charges, Binaries *binaries, Sink *sink)
{
    charges->binaries = binaries;
    charges->sink = sink;
    charges->tickets = TICKETS_EMPTY;
}

void charges_release(Charges *charges)
{
    tickets_release(&charges->tickets);
    array_release(&charges->held);
}

/* False if it has to wait. Time whose stack is lost joins the thread's remainder. */
static bool try_add(Charges *charges, const ChargeEvent *event)
{
    const Ticket *user = tickets_get(&charges->tickets, event->key.user);
    const Ticket *call = tickets_get(&charges->tickets, event->key.stack);
    if (call && call->is_pending && call->purpose == SAMPLE_OF_GPU_CALL)
        return false;
    Binary *marker = binaries_named(charges->binaries, FILE_MARKER, MARKER_NOT_SAMPLED);
    if (!user || user->is_pending || user->purpose != SAMPLE_OF_GPU_USER || !marker) {
        charges->sink->lose(charges->sink, SOURCE_GPU, LOSS_NO_MEMORY, 1);
        return true;
    }

    charges->stack.count = 0;
    if (call)
        ticket_copy_stack(call, &charges->stack);
    Sample sample = {
        .type = event->key.is_wait ? &profile_type_gpu_wait : &profile_type_gpu_time,
        .time_ns = event->header.time_ns,
        .since_ns = event->since_ns,
        .value = event->spent_ns,
        .others = charges->stack.count ? event->spent_ns * (event->one_in - 1) : 0,
        .is_remainder = !charges->stack.count,
        .process = user->process,
        .labels = ticket_labels(user),
        .stack = &charges->stack,
    };
    if (sample.is_remainder)
        stack_push(&charges->stack, &marker->file, FRAME_NO_OFFSET);
    if (sample.value)
        charges->sink->add(charges->sink, &sample);
    tickets_drop(&charges->tickets, event->key.stack);
    return true;
}

void charges_feed(Charges *charges, const ChargeEvent *event)
{
    if (!try_add(charges, event) && ARRAY_PUSH(&charges->held, *event) < 0)
        charges->sink->lose(charges->sink, SOURCE_GPU, LOSS_NO_MEMORY, 1);
}

void charges_retry(Charges *charges)
{
    size_t kept = 0;
    ARRAY_EACH(event, &charges->held)
        if (!try_add(charges, event))
            charges->held.items[kept++] = *event;
    charges->held.count = kept;
}

void charges_sweep(Charges *charges, uint64_t now_ns)
{
    charges_retry(charges);
    tickets_sweep(&charges->tickets, now_ns - MINIMUM(now_ns, (uint64_t)FLUSH_PATIENCE_NS));
}
