/* A source of samples. Each is a constant table of callbacks, listed in sources.c. */
#pragma once

#include <systemd/sd-event.h>

#include "decode/event.h"
#include "source/scope.h"
#include "source/walker.h"

#define SOURCE_MAX_FREQUENCY_HZ 10000

/* It outlives the source. */
typedef struct SourceSetup {
    sd_event *loop;
    const Scope *scope;
    const Walker *walker; /* or NULL */
    uint32_t frequency_hz;
    sd_event_io_handler_t on_ready; /* for a source to call when it wants to be drained */
    void (*on_sample)(void *context, const SampleRecord *sample);
    void *context;
} SourceSetup;

typedef struct SourceKind SourceKind;

/* The start of each source's own state. */
typedef struct Source {
    const SourceKind *kind;
    uint64_t lost_samples; /* since the collector last took them */
    bool cpus_changed;     /* likewise */
    uint64_t missed_tasks; /* that belong to the scope and are not sampled */
    size_t cpu_count;      /* being sampled */
    uint64_t memory_bytes; /* in the kernel, the walker's pool aside */
} Source;

struct SourceKind {
    const char *name;
    /* Prepares everything, and samples nothing yet. */
    int (*open)(const SourceSetup *setup, Source **ret, Error *error);
    /* Samples every online CPU from now on; called again after CPUs or cgroups have changed. */
    int (*start)(Source *source, Error *error);
    void (*stop)(Source *source);
    /* Delivers the samples taken so far, and updates the members above. */
    void (*drain)(Source *source);
    /* The CPU time that its BPF programs have used. */
    uint64_t (*spent_ns)(const Source *source);
    /* From now on it samples one in `thinning` occasions, at random, and weighs each that many times. */
    void (*thin)(Source *source, uint32_t thinning);
    void (*free)(Source *source);
};

extern const SourceKind source_cpu;

/* A bit for each source, in the order of the list. */
typedef uint32_t SourceSet;

extern const SourceKind *const source_kinds[];
extern const size_t source_kind_count;

/* Parses a comma-separated list of names. */
int sources_parse(const char *list, SourceSet *ret, Error *error);
