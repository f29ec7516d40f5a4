/*
 * Merges a collector's three streams into one order in time: the BPF ring, the side-band's records of fork, exec, exit
 * and mmap, and the events that the daemon makes itself.
 *
 * A sample must be unwound with the mappings of its own moment. The ring is in order already, and whatever a thread did
 * before its sample was taken is in a side-band ring by then. So each sample first releases the side-band up to its
 * time. Without samples the side-band follows a little behind the present, because one CPU's unfinished record holds
 * back the finished ones after it in the ring.
 */
#pragma once

#include "source/kernel/bpf_loader.h"
#include "source/kernel/sideband.h"

typedef struct EventOrder {
    BpfLoader *ring; /* both are NULL if no source takes stacks */
    Sideband *sideband;
    uint64_t sideband_read_ns;
    void (*take)(void *context, const Event *event); /* gets the ring's and the side-band's events, in order */
    void *context;
} EventOrder;

/* For each record that the ring's reader comes to. */
void event_order_take_record(EventOrder *order, const Event *record);

/* Passes on what the kernel has so far, so that an event of the daemon's can follow. Returns the time reached. */
uint64_t event_order_drain(EventOrder *order);

/* The same, and passes on the side-band up to `time_ns`, however recent that is. */
void event_order_drain_until(EventOrder *order, uint64_t time_ns);
