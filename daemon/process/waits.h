/* Turns the scheduler's records into samples and events, with the threads and the stacks that their tickets name. */
#pragma once

#include "process/binaries.h"
#include "process/tickets.h"

typedef struct Waits {
    Binaries *binaries;
    Sink *sink;
    Tickets tickets;
    Progress progress;
    ARRAY(WaitRecord) held; /* until their stacks are unwound */
    uint64_t held_since_ns;
    Buffer labels;
    Stack stack;
} Waits;

void waits_init(Waits *waits, Binaries *binaries, Sink *sink);
void waits_release(Waits *waits);

/* Takes a wait, run or count event. */
void waits_feed(Waits *waits, const Event *event);

/* For what there was no memory for. */
void waits_lose(Waits *waits, uint64_t occasions);

/* For when pending stacks have been finished. */
void waits_retry(Waits *waits);

/* Forgets the tickets that can no longer be claimed. */
void waits_advance(Waits *waits, const Progress *progress);

/* The earliest time that a held record tells of, or UINT64_MAX. */
uint64_t waits_held_since_ns(const Waits *waits);
