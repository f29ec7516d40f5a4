/* Live collection for one scope: merges its sources, the side-band and the inspector's answers into one tracker. */
#pragma once

#include "process/tracker.h"
#include "source/source.h"

typedef struct Collector Collector;

/* The scope is copied; everything else outlives the collector. */
typedef struct CollectorOptions {
    sd_event *loop;
    Pool *readers;
    Tracker *tracker;
    const Scope *scope;
    SourceSet sources;
    uint32_t frequency_hz;
    WalkerOptions walker;
    const char *capture_path; /* or NULL */
} CollectorOptions;

int collector_start(const CollectorOptions *options, Collector **ret, Error *error);
void collector_free(Collector *collector);

/* Feeds the tracker everything up to now, and then a tick. */
void collector_poll(Collector *collector);

/* Stops sampling, and polls for the last time. Questions are still answered. */
void collector_stop(Collector *collector);

/* The running sources in turn; NULL after the last. */
const Source *collector_source(const Collector *collector, size_t index);

/* NULL without the in-kernel walker. */
const WalkPool *collector_pool(const Collector *collector);

typedef struct CollectorCost {
    uint64_t bpf_ns, daemon_ns; /* CPU time so far */
    uint64_t kernel_bytes;      /* maps and rings */
} CollectorCost;

CollectorCost collector_cost(const Collector *collector);

/* See SourceKind. */
void collector_thin(Collector *collector, uint32_t thinning);

/* Appends what is wrong now. */
void collector_list_problems(const Collector *collector, StringArray *problems);
