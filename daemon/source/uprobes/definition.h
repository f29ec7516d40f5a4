/*
 * All the probes of a recording, as one event of tracefs. Only such an event can be inherited: the kernel's other ways
 * to a uprobe either miss forked children or stop in every process that maps the file. Any of this may block.
 */
#pragma once

#include "base/array.h"
#include "base/error.h"

typedef struct Placement {
    uint32_t file, offset, first_action;
} Placement;

typedef ARRAY(Placement) Placements;

typedef struct Definition {
    int tracefs_fd, list_fd;
    char name[32];
    uint64_t id; /* for perf_event_open */
} Definition;

#define DEFINITION_NONE ((Definition){.tracefs_fd = -1, .list_fd = -1})

/*
 * Places nothing in any process yet. It first removes what a profd that was killed has left, and other profds wait
 * with that until definition_unlock, by when the event has to be in use. It is to be released in any case.
 */
int definition_open(Definition *definition, const Placements *placements, const IntArray *file_fds, Error *error);
void definition_unlock(const Definition *definition);

/* Once its perf events are closed. */
void definition_release(Definition *definition);
