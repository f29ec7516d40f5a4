#include "source/uprobes/attachment.h"

#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "source/kernel/perf_event.h"

#define MAX_EVENTS 65536
#define ANCHORS_LEAST_SWEPT 64

/* Where the kernel accepts these for an inherited event, it never swaps that. */
#define UNSWAPPED (PERF_SAMPLE_READ | PERF_SAMPLE_TID)

bool attachment_needs_anchors(void)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .sample_type = UNSWAPPED,
                                         .disabled = 1,
                                         .inherit = 1};
    SCOPED(fd_close) int fd = perf_event_open(&attributes, 0, -1, 0);
    return fd < 0;
}

/* The events stay disabled, and so count nothing. They only have to exist. */
static struct perf_event_attr attributes_of(const Attachment *attachment)
{
    return (struct perf_event_attr){.type = PERF_TYPE_TRACEPOINT, .config = attachment->definition.id, .disabled = 1};
}

static int open_into(IntArray *fds, struct perf_event_attr *attributes, int tid, int cpu)
{
    if (fds->count >= MAX_EVENTS || ARRAY_RESERVE(fds, fds->count + 1) < 0)
        return -ENOMEM;
    int fd = perf_event_open(attributes, tid, cpu, 0);
    return fd < 0 ? fd : ARRAY_PUSH(fds, fd);
}

static void drop_anchors(Attachment *attachment, bool drops_all)
{
    size_t kept = 0;
    ARRAY_EACH(anchor, &attachment->anchors)
        if (drops_all || (kill((pid_t)anchor->pid, 0) < 0 && errno == ESRCH))
            fd_close(&anchor->fd);
        else
            attachment->anchors.items[kept++] = *anchor;
    attachment->anchors.count = attachment->anchors_kept = kept;
}

static int add_anchor(Attachment *attachment, uint32_t pid)
{
    if (attachment->anchors.count >= 2 * attachment->anchors_kept + ANCHORS_LEAST_SWEPT)
        drop_anchors(attachment, false);
    struct perf_event_attr attributes = attributes_of(attachment);
    if (attachment->anchors.count >= MAX_EVENTS ||
        ARRAY_RESERVE(&attachment->anchors, attachment->anchors.count + 1) < 0)
        return -ENOMEM;
    int fd = perf_event_open(&attributes, (int)pid, -1, 0);
    return fd < 0 ? fd : ARRAY_PUSH(&attachment->anchors, (Anchor){fd, pid});
}

typedef struct ThreadVisit {
    Attachment *attachment;
    IntArray *fds;
} ThreadVisit;

static int probe_thread(void *context, uint32_t pid, uint32_t tid)
{
    const ThreadVisit *visit = context;
    bool needs_anchors = visit->attachment->needs_anchors;
    /* profd may be in the scope itself. */
    if (pid == (uint32_t)getpid())
        return 0;
    struct perf_event_attr attributes = attributes_of(visit->attachment);
    attributes.inherit = 1;
    attributes.sample_type = needs_anchors ? 0 : UNSWAPPED;
    int r = open_into(visit->fds, &attributes, (int)tid, -1);
    attributes.inherit = 0;
    return r == 0 && needs_anchors && pid == tid ? open_into(visit->fds, &attributes, (int)tid, -1) : r;
}

/* The new events are opened first, so that a member is never without one. */
static int probe_members(Attachment *attachment)
{
    SCOPED(fds_release) IntArray before = EXCHANGE(attachment->member_fds, (IntArray){0});
    int r = scope_each_member(&attachment->scope, probe_thread, &(ThreadVisit){attachment, &attachment->member_fds});
    if (!attachment->scope.pids.count)
        drop_anchors(attachment, true);
    return r;
}

typedef struct Holding {
    Attachment *attachment;
    int result;
} Holding;

/*
 * The program stays for as long as the event that it was attached to, so that belongs to no task of the scope, but to
 * this thread, which then ends. An event that waits for an exec gets breakpoints only in what is mapped after it.
 */
static void *hold_program(void *context)
{
    Holding *holding = context;
    Attachment *attachment = holding->attachment;
    struct perf_event_attr attributes = attributes_of(attachment);
    attributes.enable_on_exec = 1;
    if ((holding->result = open_into(&attachment->lasting_fds, &attributes, 0, -1)) < 0)
        return NULL;
    if (ioctl(attachment->lasting_fds.items[0], PERF_EVENT_IOC_SET_BPF, attachment->program_fd) < 0)
        holding->result = -errno;
    else
        attachment->trap_cost = calibration_run(attachment->file_fds.items[attachment->file_fds.count - 1]);
    return NULL;
}

static int probe_scope(Attachment *attachment)
{
    struct perf_event_attr attributes = attributes_of(attachment);
    if (scope_is_whole_system(&attachment->scope))
        return open_into(&attachment->lasting_fds, &attributes, -1, sched_getcpu());
    int r = scope_each_thread(&attachment->scope, probe_thread, &(ThreadVisit){attachment, &attachment->lasting_fds});
    if (r < 0)
        return r;
    return probe_members(attachment);
}

int attachment_open(Attachment *attachment, Error *error)
{
    if (calibration_prepare(&attachment->placements, &attachment->file_fds) < 0)
        return error_memory(error);
    int r = definition_open(&attachment->definition, &attachment->placements, &attachment->file_fds, error);
    if (r < 0)
        return r;
    pthread_t holder;
    Holding holding = {.attachment = attachment};
    r = -pthread_create(&holder, NULL, hold_program, &holding);
    if (r == 0) {
        pthread_join(holder, NULL);
        r = holding.result;
    }
    definition_unlock(&attachment->definition);
    if (r == 0)
        r = probe_scope(attachment);
    return r < 0 ? perf_event_explain(error, r, "probing") : 0;
}

size_t attachment_follow(Attachment *attachment, const Arrivals *arrivals)
{
    size_t failures = 0;
    bool has_moves = false;
    ThreadVisit visit = {attachment, &attachment->lasting_fds};
    ARRAY_EACH(arrival, arrivals) {
        int r = 0;
        has_moves |= arrival->kind == ARRIVAL_MOVED;
        if (arrival->tid && arrival->kind == ARRIVAL_BORN)
            r = add_anchor(attachment, arrival->tid);
        else if (arrival->tid && arrival->kind == ARRIVAL_BARED && !attachment->scope.pids.count)
            has_moves = true;
        else if (arrival->tid && arrival->kind == ARRIVAL_BARED)
            r = scope_each_thread(&(Scope){.pids = {&arrival->tid, 1, 0}}, probe_thread, &visit);
        failures += r < 0 && r != -ESRCH;
    }
    return failures + (has_moves && probe_members(attachment) < 0);
}

void attachment_release(Attachment *attachment)
{
    drop_anchors(attachment, true);
    array_release(&attachment->anchors);
    fds_release(&attachment->member_fds);
    fds_release(&attachment->lasting_fds);
    definition_release(&attachment->definition);
    fd_close(&attachment->program_fd);
    fds_release(&attachment->file_fds);
    array_release(&attachment->placements);
    scope_release(&attachment->scope);
}
