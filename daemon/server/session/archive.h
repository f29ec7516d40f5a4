/* Hands a session's windows to the writer thread, and keeps what came of that. */
#pragma once

#include "jobs/pool.h"
#include "store/write/target.h"

/* With this many windows waiting for a stalled disk, further ones are dropped. */
#define ARCHIVE_MAX_BACKLOG 32

typedef void (*ArchiveCallback)(void *context);

/* Set the first three members, and zero the rest. It must last until archive_close has called back. */
typedef struct Archive {
    Pool *writer;
    Target *target;
    CounterPoints *spare_points; /* gets the memory of each final snapshot's */
    size_t backlog;
    uint64_t dropped_samples;
    uint64_t spent_ns;   /* CPU time, apart from what queries asked for */
    Error problem;       /* until a write succeeds again */
    Error first_failure; /* that cost data */

    ArchiveCallback on_full; /* or NULL: is called when a write finds that the target has no more room */
    void *full_context;
} Archive;

/* Takes over the snapshot. */
void archive_write(Archive *archive, Window *snapshot, bool is_final);

/* Passes the name of a damaged segment on to the history, unless the disk is stalled. */
void archive_set_aside(Archive *archive, const char *name);

/* Both call back, later, when all that came before is written. */
int archive_after(Archive *archive, ArchiveCallback callback, void *context);
int archive_close(Archive *archive, ArchiveCallback callback, void *context);
