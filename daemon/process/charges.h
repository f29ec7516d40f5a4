/* Turns the GPU time that BPF has summed into samples, with the threads and the stacks that its tickets name. */
#pragma once

#include "process/binaries.h"
#include "process/tickets.h"

typedef struct Charges {
    Binaries *binaries;
    Sink *sink;
    Tickets tickets;
    ARRAY(ChargeEvent) held; /* until their stacks are unwound */
    Stack stack;
} Charges;

void charges_init(Charges *charges, Binaries *binaries, Sink *sink);
void charges_release(Charges *charges);

void charges_feed(Charges *charges, const ChargeEvent *event);

/* For when pending stacks have been finished. */
void charges_retry(Charges *charges);

/* Forgets the tickets that can no longer be claimed. */
void charges_sweep(Charges *charges, uint64_t now_ns);
