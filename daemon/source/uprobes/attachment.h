/*
 * Puts a definition's probes into the processes of a scope. The kernel writes a breakpoint only where a task has one of
 * its perf events, and tasks inherit those across fork and exec. Any of this may block, and runs on one thread at a
 * time.
 */
#pragma once

#include "bpf/uprobes.h"
#include "source/scope.h"
#include "source/uprobes/calibration.h"

typedef ARRAY(Arrival) Arrivals;

typedef struct Anchor {
    int fd;
    uint32_t pid;
} Anchor;

/* It owns everything. Its user sets the first five members, and a definition of none. */
typedef struct Attachment {
    Scope scope;
    Placements placements;
    IntArray file_fds;
    int program_fd;
    bool needs_anchors;

    Definition definition;
    IntArray lasting_fds, member_fds; /* the second are made anew when the cgroups' members change */
    ARRAY(Anchor) anchors;
    size_t anchors_kept;
    TrapCost trap_cost;
} Attachment;

/* Whether the kernel may swap inherited events between tasks: see bpf/arrivals.h. */
bool attachment_needs_anchors(void);

int attachment_open(Attachment *attachment, Error *error);

/* Returns how many it could not follow. */
size_t attachment_follow(Attachment *attachment, const Arrivals *arrivals);

/* Takes every probe out again. */
void attachment_release(Attachment *attachment);
