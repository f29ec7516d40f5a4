/*
 * A source that reads files: at each flush, and in a recording at its own interval too. It reads on a reader thread,
 * since a sensor may take its time. A kind of source gives it the reading, and takes the other callbacks from here.
 */
#pragma once

#include "source/source.h"

/* The start of a larger object. After its opening, only one reader thread at a time uses it. */
typedef struct PolledReader {
    /* Appends a PointEvent for each counter, from the last reading until now. The first reading has none. */
    void (*read)(struct PolledReader *reader, Buffer *events);
    void (*free)(struct PolledReader *reader);
    uint64_t recording_interval_ns;
    Error note; /* see Source */
} PolledReader;

/* Takes over the reader, which may be NULL for want of memory. */
int poller_open(const SourceKind *kind, const SourceSetup *setup, PolledReader *reader, Source **ret, Error *error);

int poller_start(Source *source, Error *error);
void poller_stop(Source *source);
void poller_flush(Source *source);
void poller_add_cost(const Source *source, SourceCost *cost);
void poller_free(Source *source);

#define POLLER_CALLBACKS                                                                                               \
    .start = poller_start, .stop = poller_stop, .flush = poller_flush, .add_cost = poller_add_cost, .free = poller_free
