/* Threads and stacks that BPF has sent under a ticket, kept until later records have claimed them. */
#pragma once

#include "base/map.h"
#include "decode/event.h"

typedef struct Ticket {
    uint64_t number;
    SamplePurpose purpose;
    bool is_pending;   /* its stack is still being unwound */
    uint64_t until_ns; /* no record after this time claims it */
    ProcessId process;
    uint32_t tid;
    uint32_t place;  /* of an allocation: see HitRecord */
    uint64_t others; /* and the bytes of other blocks that it stands for */
    size_t size;
    void *content; /* a thread's packed labels, or frames, whose files are held */
} Ticket;

static inline bool ticket_is_of_thread(SamplePurpose purpose)
{
    return purpose == SAMPLE_OF_THREAD || purpose == SAMPLE_OF_GPU_USER;
}

static inline bool ticket_is_of_gpu(SamplePurpose purpose)
{
    return purpose == SAMPLE_OF_GPU_USER || purpose == SAMPLE_OF_GPU_CALL;
}

typedef struct Tickets {
    Map by_number;
    size_t bytes;
    uint64_t *timers; /* the ticket in each of the kernel's slots, once there are any */
} Tickets;

#define TICKETS_EMPTY ((Tickets){.by_number = MAP_KEYED_BY(uint64_t)})

void tickets_release(Tickets *tickets);

/* Adds a record's ticket as pending. False past their limit on memory; filling an unknown ticket does nothing. */
bool tickets_open(Tickets *tickets, const SampleRecord *record);
void tickets_fill_thread(Tickets *tickets, uint64_t number, Labels labels);
void tickets_fill_stack(Tickets *tickets, uint64_t number, const Stack *stack);

/* NULL if it is unknown, as 0 is. */
Ticket *tickets_get(const Tickets *tickets, uint64_t number);
void tickets_drop(Tickets *tickets, uint64_t number);

/* Drops those that no record from `time_ns` on can claim. */
void tickets_sweep(Tickets *tickets, uint64_t time_ns);

static inline Labels ticket_labels(const Ticket *ticket)
{
    return (Labels){ticket->content, ticket->size};
}

/* Pushes its frames. */
void ticket_copy_stack(const Ticket *ticket, Stack *stack);
