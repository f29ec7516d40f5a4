/* What delivers a collector's data. Each kind is a constant table of callbacks, listed in registry.c. */
#pragma once

#include "jobs/job.h"
#include "jobs/pool.h"
#include "model/window/window_queue.h"
#include "process/tracker.h"
#include "source/gpu/options.h"
#include "source/kernel/bpf_loader.h"
#include "source/kernel/cpu_choice.h"

#define SOURCE_MAX_FREQUENCY_HZ 10000

/* A program or a library to put probes in. */
typedef struct ProbedFile {
    int fd;
    char *path;
    StringArray functions; /* to time */
    bool is_guess;         /* it is left out if it cannot be probed */
} ProbedFile;

/* For the sources of uprobes. Placing probes takes a while, and goes on after the start. */
typedef struct Probing {
    ARRAY(ProbedFile) files;
    const StringArray *debug_directories;
    /* Called once, unless the source is freed first. It may free the source. */
    void (*placed)(struct Probing *probing, int result, const Error *error);
} Probing;

/* What a user chooses about collection. */
typedef struct SourceOptions {
    SourceSet wanted;
    SourceSet optional; /* of those: if one cannot start, the others go on without it */
    uint32_t frequency_hz;
    StringArray events; /* by name */
    GpuOptions gpu;
    CommandPolicy commands;
    bool is_recording, is_quiet;
    CpuChoice cpus;
    char *sysfs;
    WalkerOptions walker;
    Probing *probing; /* or NULL */
} SourceOptions;

/* It outlives the source. */
typedef struct SourceSetup {
    SourceOptions options;
    sd_event *loop; /* NULL until the sources are started */
    Pool *readers;
    Jobs *jobs;
    const Scope *scope;
    const WindowQueue *windows;
    Tracker *tracker;            /* for a source that has questions for its handler */
    BpfLoader *loader;           /* for a kind that uses them */
    const Error *loader_problem; /* why there are none */
    void *context;
    /* Takes events, in the order given, after everything that is in the ring. */
    void (*deliver)(void *context, const Buffer *events);
    /* A source's complete_ns or is_paused has changed, outside any call to it. */
    void (*on_progress)(void *context);
} SourceSetup;

typedef struct SourceKind SourceKind;

/* The start of each source's own state. */
typedef struct Source {
    const SourceKind *kind;
    uint64_t complete_ns; /* see Progress */
    bool is_paused;
    bool cpus_changed;        /* since the collector last took this */
    bool needs_start;         /* again, for a reason of its own */
    size_t cpu_count;         /* being watched */
    WindowFlags window_flags; /* that its way of collecting gives the windows */
    Error note;               /* for status: how it works here */
    Error problem;            /* what it lacks, with the fix */
} Source;

typedef struct SourceCost {
    uint64_t sampling_ns, hooks_ns; /* CPU time in BPF programs that a clock runs, and that the kernel's events do */
    uint64_t daemon_ns;             /* on other threads than the loop's */
    uint64_t kernel_bytes;          /* beyond bpf_loader_memory */
    uint64_t idle_ticks;            /* that woke a CPU */
} SourceCost;

/* How the CPU budget holds collection back. */
typedef struct Throttle {
    uint32_t thinning;     /* one in this many occasions is sampled, at random, and weighs that many times */
    double cpus;           /* the budget; 0 for none */
    bool samples_switches; /* watching them all would cost too much */
} Throttle;

typedef enum BpfUse {
    BPF_USE_NONE,
    BPF_USE_IF_POSSIBLE,
    BPF_USE_NEEDED,
} BpfUse;

typedef struct RingNeed {
    uint32_t timers; /* it takes as many samples as this many */
    bool has_bursts;
} RingNeed;

/* For a kind whose records come in bursts, and that has no timer. */
static inline RingNeed ring_need_for_bursts(UNUSED const SourceOptions *options)
{
    return (RingNeed){.has_bursts = true};
}

struct SourceKind {
    SourceSet provides; /* it runs if one of these is wanted */
    bool serves_all_but_cpu;
    const EventHandlerKind *handler; /* or NULL, if it delivers only the points of counters */
    BpfUse bpf_use;
    /* What it needs of the ring, beyond the room for one timer's samples. May be NULL. */
    RingNeed (*ring_need)(const SourceOptions *options);
    /*
     * Loads what it needs, and collects nothing yet. It may block: it runs on a reader thread, and so must not use the
     * loop, submit a task or a job, or deliver anything.
     */
    int (*open)(const SourceSetup *setup, Source **ret, Error *error);
    /* Collects on every online CPU from now on; called again after CPUs or cgroups have changed. */
    int (*start)(Source *source, Error *error);
    /* Delivers what is left, at once or later; its complete_ns is then UINT64_MAX. */
    void (*stop)(Source *source);
    /* Called before each tick, if there is one: reports losses, and follows the throttle. */
    void (*poll)(Source *source, Throttle throttle);
    /* Delivers what it holds back, at once or later, so that its complete_ns reaches the present. */
    void (*flush)(Source *source);
    /* Adds to the cost. */
    void (*add_cost)(const Source *source, SourceCost *cost);
    /* Appends what it lacks beyond its `problem`. May be NULL. */
    void (*list_problems)(const Source *source, StringArray *problems);
    /* Is shown each executable mapping that is made in the scope. May be NULL. */
    void (*notice)(Source *source, const MapEvent *map);
    void (*free)(Source *source);
};
