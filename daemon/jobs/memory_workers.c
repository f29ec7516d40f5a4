#include "jobs/memory_workers.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/paths.h"
#include "jobs/activity.h"
#include "jobs/memory_contract.h"
#include "jobs/spawn.h"

#define MAX_WORKERS 8
#define IDLE_LIMIT_S 60

/* Shorter than the daemon's polls, so that it sees this process at work for as long as the worker is. */
#define WATCH_INTERVAL_MS (ACTIVITY_POLL_NS / NS_PER_MS / 2)

typedef struct MemoryWorker {
    pid_t pid; /* 0 if the slot is free */
    int pid_fd, socket_fd;
    uint32_t served_uid;
    uint64_t used_ns;
    uint64_t counted_cpu_ns;
} MemoryWorker;

static MemoryWorker workers[MAX_WORKERS];

static void worker_stop(MemoryWorker *worker)
{
    if (!worker->pid)
        return;
    syscall(SYS_pidfd_send_signal, worker->pid_fd, SIGKILL, NULL, 0);
    fd_close(&worker->pid_fd);
    fd_close(&worker->socket_fd);
    *worker = (MemoryWorker){0};
}

static int worker_start(MemoryWorker *worker, const Inquiry *inquiry)
{
    AUTO(free) char *program = NULL;
    int r = io_find_program("profd-worker", installed_libexec_directory, &program);
    if (r < 0)
        return r;

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    SCOPED(fd_close) int ours = pair[0], theirs = pair[1];
    const struct timeval idle_limit = {.tv_sec = IDLE_LIMIT_S};
    if (setsockopt(theirs, SOL_SOCKET, SO_RCVTIMEO, &idle_limit, sizeof idle_limit) < 0)
        return -errno;
    SCOPED(fd_close) int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null_fd < 0)
        return -errno;

    /* The kernel then reaps the workers, and leaves their CPU time, which the replies tell, out of this process's. */
    signal(SIGCHLD, SIG_IGN);

    char uid[16], gid[16];
    snprintf(uid, sizeof uid, "%u", inquiry->worker_uid);
    snprintf(gid, sizeof gid, "%u", inquiry->worker_gid);
    const char *arguments[] = {path_base(program), job_limits[JOB_MEMORY].name, uid, gid, NULL};
    const int fds[SPAWN_FD_COUNT] = {null_fd, null_fd, null_fd, theirs};
    pid_t pid;
    r = spawn_helper(program, arguments, (char *[]){NULL}, fds, &pid);
    if (r < 0)
        return r;

    /* Without this, the worker ends as its socket closes. */
    int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pid_fd < 0)
        return -errno;
    *worker =
        (MemoryWorker){.pid = pid, .pid_fd = pid_fd, .socket_fd = TAKE_FD(ours), .served_uid = inquiry->tenant.uid};
    return 0;
}

/* The user's worker, or else a free slot, for which the worker that was used longest ago may have to go. */
static MemoryWorker *slot_for(uint32_t uid)
{
    MemoryWorker *oldest = workers;
    for (MemoryWorker *worker = workers; worker < workers + MAX_WORKERS; worker++) {
        if (worker->pid && worker->served_uid == uid)
            return worker;
        if (worker->used_ns < oldest->used_ns)
            oldest = worker;
    }
    worker_stop(oldest);
    return oldest;
}

/*
 * Waits until the socket is ready. While the worker runs or waits for a CPU, this keeps waking; once the worker is
 * blocked, it sleeps too. -ETIMEDOUT if the worker has used up its CPU time, or someone has stopped it.
 */
static int await_worker(const MemoryWorker *worker, short events)
{
    struct pollfd socket = {.fd = worker->socket_fd, .events = events};
    ChildActivity activity = {.pid = worker->pid};
    for (;;) {
        int ready = poll(&socket, 1, activity.state == ACTIVITY_BLOCKED ? -1 : WATCH_INTERVAL_MS);
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return -errno;
        activity_poll(&activity);
        uint64_t limit_ns = worker->counted_cpu_ns + (uint64_t)job_limits[JOB_MEMORY].deadline_ns;
        if (activity.state == ACTIVITY_STOPPED || activity.cpu_ns > limit_ns)
            return -ETIMEDOUT;
    }
}

static int send_all(const MemoryWorker *worker, Cursor bytes)
{
    while (cursor_has_more(&bytes)) {
        int r = await_worker(worker, POLLOUT);
        if (r < 0)
            return r;
        ssize_t size = send(worker->socket_fd, bytes.at, (size_t)(bytes.end - bytes.at), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0)
            return -errno;
        bytes.at += size;
    }
    return 0;
}

static int receive_all(const MemoryWorker *worker, void *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        int r = await_worker(worker, POLLIN);
        if (r < 0)
            return r;
        ssize_t part = recv(worker->socket_fd, (char *)to + done, size - done, MSG_DONTWAIT);
        if (part <= 0)
            return -EPIPE;
        done += (size_t)part;
    }
    return 0;
}

static int exchange(const MemoryWorker *worker, uint32_t parser, int memory_fd, Cursor request, Buffer *output)
{
    MemoryRequestHeader header = {parser, (uint32_t)(request.end - request.at)};
    IntArray fds = {.items = &memory_fd, .count = 1};
    if (io_send(worker->socket_fd, &header, sizeof header, &fds) != sizeof header)
        return -EPIPE;
    int r = send_all(worker, request);
    if (r < 0)
        return r;

    MemoryReplyHeader reply;
    r = receive_all(worker, &reply, sizeof reply);
    if (r < 0)
        return r;
    if (reply.size == 0 || reply.size > MEMORY_MAX_MESSAGE_BYTES)
        return -EBADMSG;
    void *room = buffer_extend(output, reply.size);
    if (!room)
        return -ENOMEM;
    return receive_all(worker, room, reply.size);
}

static int ask_once(MemoryWorker *worker, Inquiry *inquiry, uint32_t parser, int memory_fd, Cursor request,
                    Buffer *output)
{
    if (!worker->pid) {
        int r = worker_start(worker, inquiry);
        if (r < 0)
            return r;
    }
    size_t start = output->size;
    int r = exchange(worker, parser, memory_fd, request, output);

    uint64_t cpu_ns = MAXIMUM(child_cpu_ns(worker->pid), worker->counted_cpu_ns);
    inquiry->worker_cpu_ns += cpu_ns - worker->counted_cpu_ns;
    worker->counted_cpu_ns = cpu_ns;
    worker->used_ns = clock_monotonic_ns();
    if (r < 0) {
        buffer_truncate(output, start);
        worker_stop(worker);
    }
    return r;
}

int memory_workers_ask(Inquiry *inquiry, uint32_t parser, int memory_fd, Cursor request, Buffer *output)
{
    MemoryWorker *worker = slot_for(inquiry->tenant.uid);
    bool may_have_ended = worker->pid != 0;
    int r = ask_once(worker, inquiry, parser, memory_fd, request, output);
    if (r == -EPIPE && may_have_ended)
        r = ask_once(worker, inquiry, parser, memory_fd, request, output);
    return r;
}
