#include "source/uprobes/attacher.h"

#define MAX_WAITING 65536

typedef enum AttachStep {
    STEP_OPEN,
    STEP_FOLLOW,
    STEP_CLOSE,
} AttachStep;

struct Attacher {
    Pool *readers;
    AttacherOwner *owner; /* or NULL */
    Arrivals waiting;
    Scope next_scope;
    bool is_busy, is_closing, is_closed;

    /* The reader's, while it is busy. */
    Task task;
    AttachStep step;
    Attachment attachment;
    Arrivals arrivals;
    int result;
    size_t failures;
    Error error;
};

static void run(Task *task)
{
    Attacher *attacher = CONTAINER_OF(task, Attacher, task);
    if (attacher->step == STEP_OPEN)
        attacher->result = attachment_open(&attacher->attachment, &attacher->error);
    else if (attacher->step == STEP_FOLLOW)
        attacher->failures = attachment_follow(&attacher->attachment, &attacher->arrivals);
    if (attacher->step == STEP_CLOSE || attacher->result < 0)
        attachment_release(&attacher->attachment);
}

static void go_on(Attacher *attacher)
{
    if (attacher->is_busy)
        return;
    if (attacher->is_closed && !attacher->owner) {
        array_release(&attacher->waiting);
        array_release(&attacher->arrivals);
        scope_release(&attacher->next_scope);
        return free(attacher);
    }
    if (attacher->is_closed || (!attacher->is_closing && !attacher->waiting.count))
        return;
    if (attacher->next_scope.cgroup_fds.count) {
        scope_release(&attacher->attachment.scope);
        attacher->attachment.scope = EXCHANGE(attacher->next_scope, (Scope){0});
    }
    attacher->arrivals.count = 0;
    attacher->waiting = EXCHANGE(attacher->arrivals, attacher->waiting);
    attacher->step = attacher->is_closing ? STEP_CLOSE : STEP_FOLLOW;
    attacher->is_busy = true;
    pool_submit(attacher->readers, &attacher->task);
}

static void done(Task *task)
{
    Attacher *attacher = CONTAINER_OF(task, Attacher, task);
    AttacherOwner *owner = attacher->owner;
    AttachStep step = attacher->step;
    int result = attacher->result;
    Error error = attacher->error;
    TrapCost cost = attacher->attachment.trap_cost;
    if (owner) {
        owner->failures += EXCHANGE(attacher->failures, 0);
        owner->spent_ns += task->cpu_ns;
    }
    attacher->is_busy = false;
    attacher->is_closed = step == STEP_CLOSE || result < 0;
    go_on(attacher);
    if (owner && step == STEP_OPEN)
        owner->opened(owner, result, &error, cost);
    else if (owner && step == STEP_CLOSE)
        owner->closed(owner);
}

Attacher *attacher_new(Pool *readers, Attachment *attachment, AttacherOwner *owner)
{
    Attacher *attacher = malloc(sizeof *attacher);
    if (!attacher) {
        attachment_release(attachment);
        return NULL;
    }
    *attacher =
        (Attacher){readers, owner, .is_busy = true, .task = {.run = run, .done = done}, .attachment = *attachment};
    pool_submit(readers, &attacher->task);
    return attacher;
}

void attacher_follow(Attacher *attacher, Arrival arrival)
{
    if (attacher->is_closing)
        return;
    attacher->owner->failures += attacher->waiting.count >= MAX_WAITING || ARRAY_PUSH(&attacher->waiting, arrival) < 0;
    go_on(attacher);
}

void attacher_set_scope(Attacher *attacher, const Scope *scope)
{
    scope_release(&attacher->next_scope);
    if (scope_copy(scope, &attacher->next_scope) < 0)
        scope_release(&attacher->next_scope);
    attacher_follow(attacher, (Arrival){.kind = ARRIVAL_MOVED});
}

void attacher_close(Attacher *attacher)
{
    attacher->is_closing = true;
    go_on(attacher);
}

void attacher_free(Attacher *attacher)
{
    if (!attacher)
        return;
    attacher->owner = NULL;
    attacher_close(attacher);
}
