/* Works an attachment on the reader threads, one step at a time, for an owner on the event loop. */
#pragma once

#include "jobs/pool.h"
#include "source/uprobes/attachment.h"

typedef struct Attacher Attacher;

/* Each may free the attacher. */
typedef struct AttacherOwner {
    void (*opened)(struct AttacherOwner *owner, int result, const Error *error, TrapCost cost);
    void (*closed)(struct AttacherOwner *owner);
    __u64 failures; /* tasks that could not be followed */
    uint64_t spent_ns;
} AttacherOwner;

/* Takes over the attachment, and opens it. One that fails is closed before its owner is told. NULL without memory. */
Attacher *attacher_new(Pool *readers, Attachment *attachment, AttacherOwner *owner);

void attacher_follow(Attacher *attacher, Arrival arrival);

/* For when the scope's cgroups have been replaced. */
void attacher_set_scope(Attacher *attacher, const Scope *scope);

void attacher_close(Attacher *attacher);

/* The owner hears no more. Closing goes on without it. */
void attacher_free(Attacher *attacher);
