/* The processes that traces tell of. It gives each event to its process's callbacks or heap. */
#pragma once

#include "base/map.h"
#include "import/ctf/metadata.h"
#include "import/ctf/trace_sink.h"

/* The events of further processes are lost. */
#define TRACEES_MAX 250000

/* A trace, or with rotation all its chunks. */
typedef struct TraceOrigin {
    const TraceIdentity *identity;
    SourceSet sources;
    uint32_t number; /* from 1 */
    uint32_t host, boot;
} TraceOrigin;

typedef struct TraceEvent {
    int64_t time_ns;
    const TraceOrigin *origin;
    const TraceEventMeaning *meaning;
    FieldSet contexts;
    FieldValues values; /* a context that is missing is 0 or empty */
} TraceEvent;

#define TRACEES_RECENT 64

typedef struct RecentTracee {
    uint64_t pid_ns;
    uint32_t origin, pid;
    struct Tracee *tracee;
} RecentTracee;

typedef struct Tracees {
    TraceSink trace_sink;
    StringArray *notes;
    uint64_t late_events; /* whose times were before those of earlier ones */

    /* The rest is private. */
    Interner names;
    Map aliases, namesakes;
    RecentTracee recent[TRACEES_RECENT];
    ARRAY(struct Tracee *) all, active;
    size_t heap_budget;
} Tracees;

/* Windows go to the descriptor. */
void tracees_init(Tracees *tracees, int fd, StringArray *notes);
void tracees_release(Tracees *tracees);

/* Numbers an origin whose first two members are set. Without a UUID, the path tells it from others. 0 or -ENOMEM. */
int tracees_add_origin(Tracees *tracees, TraceOrigin *origin, const char *path);

/* Events come in the order of their times. A failure is left in the sink. */
void tracees_take(Tracees *tracees, const TraceEvent *event);

/* Delivers the callbacks that have not ended. */
void tracees_finish(Tracees *tracees);
