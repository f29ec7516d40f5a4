/* What the handler of the sources processes and memory knows. Each of the files that include this tells a part of it.
 */
#pragma once

#include "process/event_handler.h"
#include "source/processes/pages.h"

typedef enum LifeState {
    LIFE_UNTOLD, /* no row has its start yet */
    LIFE_TOLD,   /* one has, or it is older than the hooks */
    LIFE_EXITED, /* its final CPU time may still come */
    LIFE_ENDED,  /* it waits for its stacks */
} LifeState;

typedef struct Ending {
    ProcessRow row;
    char exit[16];
    char limit[LIMIT_NAME_SIZE + 32];
} Ending;

/* A process, for as long as it runs one program. */
typedef struct Life {
    ProgramRun run;
    LifeState state;
    uint64_t began_ns; /* its fork, or its exec if it had run another program of its own */
    uint64_t seen_ns;  /* in its last record, which for one that has ended is its end */
    uint64_t cpu_before_ns;
    uint64_t peak_bytes, peak_before_bytes; /* see ProcessRecord */
    uint32_t flags;
    bool has_execed;
    Buffer labels; /* as a sample has them, without the thread */
    char *executable;
    char parent_name[SAMPLE_NAME_SIZE + 1];
    const char *event; /* or NULL */
    uint64_t program_stack;
    Ending *ending; /* once it has one */

    uint64_t sizes[MEMORY_KIND_COUNT], sized_ns;
    LimitedCgroup limited[PROCESS_MAX_LIMITS];
    uint64_t anonymous_bytes; /* as of its last size or its last touch */
    uint64_t inherited_bytes; /* the most of those that can be older than the hooks */
    uint64_t
        unseen_bytes; /* otherwise, those that it had at its first touch: from a fork, or from while it was small */
    SampledPages pages;
    bool has_changed; /* since all its pages were listed, which was at this time: */
    uint64_t listed_ns;
} Life;

typedef struct Lives {
    EventHandler handler;
    Map by_pid; /* of the lives that go on */
    StackTable stacks;
    uint64_t began_ns;
    ARRAY(Life *) ended;  /* until their rows and their last states are told */
    Map services;         /* see service_events.c */
    ProcessId last_ended; /* two of its threads may each say so */
    size_t most_pages;    /* for each life */
    Buffer labels;
    Stack stack;
} Lives;

static inline bool lives_have_source(const Lives *lives, SourceId source)
{
    return sources_have(lives->handler.context->progress.sources, source);
}

static inline ProcessId life_process(const Life *life)
{
    return (ProcessId){life->run.start_ns, life->run.pid};
}

/* NULL unless it is known, and goes on. */
static inline Life *lives_find(const Lives *lives, uint32_t pid, uint64_t start_ns)
{
    Life *life = map_get(&lives->by_pid, &pid);
    return life && life->run.start_ns == start_ns ? life : NULL;
}
