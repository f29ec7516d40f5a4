/*
 * Runs profd-worker, so that the root process parses nothing that a user controls.
 *
 * A job is one run of a worker: one input, one output, and a verdict. contract.h says how a worker is called, and has
 * the limits of each kind. The worker confines itself (confine.h) before it reads its input. It can then open nothing,
 * and asks for any further file over a socket. An inquirer (inquirers.h) or the client answers.
 *
 * Each kind belongs to a lane with a few slots, so that slow kinds do not hold up urgent ones. Within a lane, jobs
 * start in order, except that no tenant (tenant.h) may take all slots.
 *
 * A worker is killed when it has used up its CPU time, or has made no progress for too long (activity.h). Waiting for
 * a CPU counts for neither, so a busy host does not fail jobs. JobFault tells the caller whether another try may help.
 *
 * The result is the output file and the exit status. The message is for people, and no caller may parse it. job.c has
 * the states of a job. All calls belong on the event loop's thread, and SIGCHLD must be blocked in every thread.
 */
#pragma once

#include <systemd/sd-event.h>

#include "base/error.h"
#include "jobs/contract.h"
#include "jobs/inquirers.h"
#include "jobs/pool.h"

typedef struct Jobs Jobs;
typedef struct Job Job;

/* What is to blame if a job has failed. */
typedef enum JobFault {
    JOB_FAULT_NONE,
    JOB_FAULT_INPUT,   /* the worker has found it damaged */
    JOB_FAULT_LIMIT,   /* the input needs more CPU time, memory or output than a worker may have */
    JOB_FAULT_WORKER,  /* it has crashed */
    JOB_FAULT_MACHINE, /* anything else, such as a hung mount or a kill: another try may succeed */
} JobFault;

typedef struct JobResult {
    int code;            /* 0; -EINVAL for JOB_EXIT_USAGE; -ENODATA for JOB_EXIT_NO_DATA; or another negative errno */
    const char *message; /* the cause of a failure, or a warning, or empty */
    int output_fd;       /* closed after the call, unless it is taken */
    uint64_t cpu_ns;
    JobFault fault;
    bool lacks_debug_files; /* a search for them got no answer, so another try may give more */
} JobResult;

/* What this points to, and the input, must last until `done` or until the job is cancelled. */
typedef struct JobSpec {
    JobKind kind;
    const char *argument;
    int input_fd;
    const char *output_directory; /* for a file without a name; NULL, or no room there, puts it in memory */
    void (*done)(void *context, JobResult *result);
    Inquiry *(*ask)(void *context, const JobQuestion *question); /* makes the inquiry that answers it, or NULL */
    const int *answerer_fd; /* or NULL: a socket that gets the questions in place of `ask` */
    void *context;
    const char *program;  /* or NULL: another one that is called like profd-worker */
    int *pipe_fd;         /* or NULL: its output, in place of a file. The job takes it over when it starts */
    bool is_endless;      /* it has no deadline */
    const Tenant *tenant; /* or NULL: whose file the input is. Such a job fails early if the file system hangs */
} JobSpec;

int jobs_new(sd_event *loop, Pool *readers, Jobs **ret, Error *error);
void jobs_free(Jobs *jobs);

typedef struct JobUser {
    uid_t uid;
    gid_t gid;
} JobUser;

const char *jobs_program(const Jobs *jobs);
Inquirers *jobs_inquirers(const Jobs *jobs);

/* Whom the workers of root become. */
JobUser jobs_user(const Jobs *jobs);

/* The same, looked up anew. */
JobUser job_user_find(void);

/* Queues a job. `done` is never called before this returns. */
int job_start(Jobs *jobs, const JobSpec *spec, Job **ret);

/* Ends a job that is not done yet, without calling `done`. Takes NULL. */
void job_cancel(Job *job);

/* Jobs queued or running. */
size_t jobs_count(const Jobs *jobs, JobLane lane);
