#include "source/kernel/task_scan.h"

#include <bpf/bpf.h>

#define PAUSE_US 2000

struct TaskScan {
    Task task;
    int fd, result;
    _Atomic bool is_cancelled;
    TaskScanDone done;
    void *context;
};

static void task_scan_run(Task *task)
{
    TaskScan *task_scan = CONTAINER_OF(task, TaskScan, task);
    char none;
    do
        task_scan->result = read(task_scan->fd, &none, sizeof none) < 0 ? -errno : 0;
    while ((task_scan->result == -EAGAIN || task_scan->result == -EINTR) && !task_scan->is_cancelled &&
           usleep(PAUSE_US) <= 0);
    fd_close(&task_scan->fd);
}

static void task_scan_done(Task *task)
{
    AUTO(free) TaskScan *task_scan = CONTAINER_OF(task, TaskScan, task);
    if (!task_scan->is_cancelled)
        task_scan->done(task_scan->context, task_scan->result, task->cpu_ns);
}

int task_scan_start(Pool *readers, int link_fd, TaskScanDone done, void *context, TaskScan **ret)
{
    SCOPED(fd_close) int fd = bpf_iter_create(link_fd);
    TaskScan *task_scan = fd < 0 ? NULL : malloc(sizeof *task_scan);
    if (!task_scan)
        return fd < 0 ? fd : -ENOMEM;
    *task_scan =
        (TaskScan){{.run = task_scan_run, .done = task_scan_done}, TAKE_FD(fd), .done = done, .context = context};
    pool_submit(readers, &task_scan->task);
    *ret = task_scan;
    return 0;
}

void task_scan_cancel(TaskScan *task_scan)
{
    if (task_scan)
        task_scan->is_cancelled = true;
}
