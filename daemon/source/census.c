#include "source/census.h"

#include <bpf/bpf.h>

#define PAUSE_US 2000

struct Census {
    Task task;
    int fd, result;
    _Atomic bool is_cancelled;
    CensusDone done;
    void *context;
};

static void census_run(Task *task)
{
    Census *census = CONTAINER_OF(task, Census, task);
    char none;
    do
        census->result = read(census->fd, &none, sizeof none) < 0 ? -errno : 0;
    while ((census->result == -EAGAIN || census->result == -EINTR) && !census->is_cancelled && usleep(PAUSE_US) <= 0);
    fd_close(&census->fd);
}

static void census_done(Task *task)
{
    AUTO(free) Census *census = CONTAINER_OF(task, Census, task);
    if (!census->is_cancelled)
        census->done(census->context, census->result, task->cpu_ns);
}

int census_start(Pool *readers, int link_fd, CensusDone done, void *context, Census **ret)
{
    SCOPED(fd_close) int fd = bpf_iter_create(link_fd);
    Census *census = fd < 0 ? NULL : malloc(sizeof *census);
    if (!census)
        return fd < 0 ? fd : -ENOMEM;
    *census = (Census){{.run = census_run, .done = census_done}, TAKE_FD(fd), .done = done, .context = context};
    pool_submit(readers, &census->task);
    *ret = census;
    return 0;
}

void census_cancel(Census *census)
{
    if (census)
        census->is_cancelled = true;
}
