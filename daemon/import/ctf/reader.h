/* What the two readers of traces, the direct one and Babeltrace, have in common. */
#pragma once

#include "import/ctf/trace_files.h"
#include "import/ctf/tracees.h"

/* One import. */
typedef struct TraceImport {
    TraceFiles files;
    Tracees tracees;
    StringArray notes;
    Error *error;
    TraceEvent event; /* the one being read */
    uint64_t events, discarded_events, lost_packets, damaged_packets, repeated_packets;

    /* For packets.c. */
    Map histories;
    size_t buffer_bytes;
} TraceImport;

/* A folder with a metadata file. It lasts while a reader refers to it. */
typedef struct Trace {
    char *path; /* ends in a slash, or is empty */
    CtfMetadata metadata;
    TraceOrigin origin;
    size_t references;
} Trace;

void trace_unref(Trace *trace);
DEFINE_AUTO(Trace, trace_unref);

/* Events in the order of their times. */
typedef struct StreamReader {
    int64_t time_ns; /* none that is left is earlier */
    /* Delivers those up to and including a time. Returns 1 if there are more, 0 if not, or a failure. */
    int (*run)(struct StreamReader *reader, int64_t until_ns);
    void (*free)(struct StreamReader *reader);
} StreamReader;

/* Counts what a stream with events for those sources has lost. */
void trace_import_lose(TraceImport *trace_import, SourceSet sources, Loss loss, uint64_t count);
