#include "jobs/job.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/paths.h"
#include "jobs/spawn.h"

#define MAX_QUESTIONS 8
#define NOBODY 65534

static const size_t lane_slots[LANE_COUNT] = {[LANE_TABLES] = 3,      [LANE_SYMBOLS] = 2, [LANE_LINES] = 1,
                                              [LANE_SUPPLEMENTS] = 2, [LANE_QUERIES] = 4, [LANE_IMPORTS] = 2};

struct Job {
    TAILQ_ENTRY(Job) link;
    Jobs *jobs;
    JobSpec spec;
    bool is_over; /* done or cancelled; the job stays until its process is reaped */
    unsigned questions;
    uint64_t cpu_ns;
    int output_fd, message_fd, question_fd;
    sd_event_source *child, *deadline, *asking;
};

struct Jobs {
    sd_event *loop;
    sd_event_source *dispatch;
    char *program;
    JobUser user;
    char uid[16], gid[16];
    TAILQ_HEAD(, Job) all;
    size_t live[LANE_COUNT], running[LANE_COUNT];
};

static JobLane lane_of(const Job *job)
{
    return job_limits[job->spec.kind].lane;
}

static const char *program_of(const Job *job)
{
    return job->spec.program ?: job->jobs->program;
}

/* Forgets one attempt at the job. */
static void job_reset(Job *job)
{
    job->child = sd_event_source_disable_unref(job->child);
    job->deadline = sd_event_source_disable_unref(job->deadline);
    job->asking = sd_event_source_disable_unref(job->asking);
    fd_close(&job->output_fd);
    fd_close(&job->message_fd);
    fd_close(&job->question_fd);
}

static void job_free(Job *job)
{
    TAILQ_REMOVE(&job->jobs->all, job, link);
    job_reset(job);
    free(job);
}

/* Frees the slot at once: a killed worker may be stuck in a file system for a long time. */
static void mark_over(Job *job)
{
    job->is_over = true;
    job->jobs->live[lane_of(job)]--;
    job->jobs->running[lane_of(job)] -= job->child != NULL;
    job->deadline = sd_event_source_disable_unref(job->deadline);
    job->asking = sd_event_source_disable_unref(job->asking);
    sd_event_source_set_enabled(job->jobs->dispatch, SD_EVENT_ONESHOT);
}

static void report(Job *job, int code, const char *message)
{
    JobResult result = {code, message, TAKE_FD(job->output_fd), job->cpu_ns};
    mark_over(job);
    job->spec.done(job->spec.context, &result);
    fd_close(&result.output_fd);
}

static void report_exit(Job *job, const siginfo_t *info)
{
    Error said = {""};
    ssize_t size = pread(job->message_fd, said.message, sizeof said.message - 1, 0);
    said.message[MAXIMUM(size, 0)] = '\0';

    int status = info->si_status;
    if (info->si_code != CLD_EXITED)
        error_format(&said, 0, "the worker died of SIG%s", sigabbrev_np(status) ?: "RT");
    else if (status != JOB_EXIT_SUCCESS && !said.message[0])
        error_format(&said, 0, "the worker failed with status %d", status);
    bool exited = info->si_code == CLD_EXITED;
    report(job,
           exited && status == JOB_EXIT_SUCCESS ? 0
           : exited && status == JOB_EXIT_USAGE ? -EINVAL
                                                : -EIO,
           said.message);
}

static int on_exit_of(UNUSED sd_event_source *source, const siginfo_t *info, void *context)
{
    Job *job = context;
    /* The loop reaps it afterwards. Only the bare system call tells what it used. */
    struct rusage usage;
    if (syscall(SYS_waitid, P_PID, info->si_pid, NULL, WEXITED | WNOWAIT | WNOHANG, &usage) == 0)
        job->cpu_ns += usage_cpu_ns(&usage);
    if (!job->is_over && job->spec.output_directory && info->si_code == CLD_EXITED &&
        info->si_status == JOB_EXIT_NO_SPACE) {
        job->spec.output_directory = NULL;
        job->jobs->running[lane_of(job)]--;
        job_reset(job);
        return sd_event_source_set_enabled(job->jobs->dispatch, SD_EVENT_ONESHOT);
    }
    if (!job->is_over)
        report_exit(job, info);
    job_free(job);
    return 0;
}

static int on_deadline(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    Job *job = context;
    Error error;
    sd_event_source_send_child_signal(job->child, SIGKILL, NULL, 0);
    error_format(&error, 0, "the worker was stopped at its limit of %" PRId64 " s",
                 job_limits[job->spec.kind].deadline_ns / NS_PER_S);
    report(job, -ETIMEDOUT, error.message);
    return 0;
}

static int on_question(sd_event_source *source, int fd, UNUSED uint32_t events, void *context)
{
    Job *job = context;
    JobQuestion question;
    ssize_t size = recv(fd, &question, sizeof question, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return 0;

    bool is_fair = size == sizeof question && job->spec.ask && job->questions++ < MAX_QUESTIONS;
    int answer_fd = is_fair ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;
    if (answer_fd < 0) {
        shutdown(fd, SHUT_RDWR);
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
    }
    question.build_id[sizeof question.build_id - 1] = question.name[sizeof question.name - 1] = '\0';
    job->spec.ask(job->spec.context, &question, answer_fd);
    return 0;
}

/* A query is bound by TLB misses and page faults. One heap of huge pages, kept and reused, takes a fifth off its time.
 */
#define QUERY_TUNABLES                                                                                                 \
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x4000000:glibc.malloc.mmap_threshold=0x2000000:"      \
    "glibc.malloc.trim_threshold=0x10000000:glibc.malloc.arena_max=1"

static int spawn(Job *job, int question_fd, pid_t *ret_pid)
{
    Jobs *jobs = job->jobs;
    const char *arguments[] = {
        path_base(program_of(job)), job_limits[job->spec.kind].name, jobs->uid, jobs->gid, job->spec.argument, NULL};
    char *environment[] = {job->spec.kind == JOB_QUERY ? QUERY_TUNABLES : NULL, NULL};
    int fds[] = {job->spec.input_fd, job->output_fd, job->message_fd, question_fd};
    return spawn_helper(program_of(job), arguments, environment, fds, ret_pid);
}

static int launch(Job *job)
{
    sd_event *loop = job->jobs->loop;
    if (job->spec.pipe_fd)
        job->output_fd = TAKE_FD(*job->spec.pipe_fd);
    else if (job->spec.output_directory)
        job->output_fd = open(job->spec.output_directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (job->output_fd < 0)
        job->output_fd = memfd_create("profd-output", MFD_CLOEXEC);
    job->message_fd = memfd_create("profd-message", MFD_CLOEXEC);
    int pair[2];
    if (job->output_fd < 0 || job->message_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    job->question_fd = pair[0];
    SCOPED(fd_close) int theirs = pair[1];

    pid_t pid = 0;
    uint64_t deadline_us = (uint64_t)(job_limits[job->spec.kind].deadline_ns / NS_PER_US);
    int r = job->spec.is_endless
                ? 0
                : sd_event_add_time_relative(loop, &job->deadline, CLOCK_MONOTONIC, deadline_us, 0, on_deadline, job);
    if (r < 0 || (r = sd_event_add_io(loop, &job->asking, job->question_fd, EPOLLIN, on_question, job)) < 0 ||
        (r = spawn(job, job->spec.answerer_fd ? *job->spec.answerer_fd : theirs, &pid)) < 0)
        return r;
    if (job->spec.pipe_fd)
        fd_close(&job->output_fd);
    r = sd_event_add_child(loop, &job->child, pid, WEXITED, on_exit_of, job);
    if (r < 0) {
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return r;
    }
    job->jobs->running[lane_of(job)]++;
    return 0;
}

/* Starts one job and lets the loop turn, so that a long queue does not hold up the ring. */
static int on_dispatch(sd_event_source *source, void *context)
{
    Jobs *jobs = context;
    Job *job = TAILQ_FIRST(&jobs->all);
    while (job && (job->child || jobs->running[lane_of(job)] >= lane_slots[lane_of(job)]))
        job = TAILQ_NEXT(job, link);
    if (!job)
        return 0;

    int r = launch(job);
    if (r < 0) {
        Error error;
        error_format(&error, r, "cannot start %s: %m", program_of(job));
        report(job, -EAGAIN, error.message);
        job_free(job);
    }
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

int job_start(Jobs *jobs, const JobSpec *spec, Job **ret)
{
    Job *job = malloc(sizeof *job);
    if (!job)
        return -ENOMEM;
    *job = (Job){.jobs = jobs, .spec = *spec, .output_fd = -1, .message_fd = -1, .question_fd = -1};
    TAILQ_INSERT_TAIL(&jobs->all, job, link);
    jobs->live[lane_of(job)]++;
    sd_event_source_set_enabled(jobs->dispatch, SD_EVENT_ONESHOT);
    *ret = job;
    return 0;
}

void job_cancel(Job *job)
{
    if (!job)
        return;
    mark_over(job);
    if (job->child)
        sd_event_source_send_child_signal(job->child, SIGKILL, NULL, 0);
    else
        job_free(job);
}

size_t jobs_count(const Jobs *jobs, JobLane lane)
{
    return jobs->live[lane];
}

const char *jobs_program(const Jobs *jobs)
{
    return jobs->program;
}

JobUser jobs_user(const Jobs *jobs)
{
    return jobs->user;
}

int jobs_new(sd_event *loop, Jobs **ret, Error *error)
{
    Jobs *jobs = calloc(1, sizeof *jobs);
    if (!jobs)
        return error_memory(error);
    jobs->loop = loop;
    TAILQ_INIT(&jobs->all);

    const struct passwd *user = getpwnam("profd");
    if (!user || user->pw_uid == 0)
        user = getpwnam("nobody");
    jobs->user = user ? (JobUser){user->pw_uid, user->pw_gid} : (JobUser){NOBODY, NOBODY};
    snprintf(jobs->uid, sizeof jobs->uid, "%u", jobs->user.uid);
    snprintf(jobs->gid, sizeof jobs->gid, "%u", jobs->user.gid);

    int r = io_find_program("profd-worker", installed_libexec_directory, &jobs->program);
    if (r < 0)
        r = error_set(error, r, "profd-worker is neither beside profd nor in %s; run make install again",
                      installed_libexec_directory);
    else if (sd_event_add_defer(loop, &jobs->dispatch, on_dispatch, jobs) < 0)
        r = error_memory(error);
    if (r < 0) {
        jobs_free(jobs);
        return r;
    }
    *ret = jobs;
    return 0;
}

void jobs_free(Jobs *jobs)
{
    if (!jobs)
        return;
    for (Job *job = TAILQ_FIRST(&jobs->all), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (job->child)
            sd_event_source_send_child_signal(job->child, SIGKILL, NULL, 0);
        job_free(job);
    }
    sd_event_source_disable_unref(jobs->dispatch);
    free(jobs->program);
    free(jobs);
}
