/* Runs a BPF task iterator on a reader thread, since it may have to wait for the ring or for a process's memory. */
#pragma once

#include "jobs/pool.h"

typedef struct TaskScan TaskScan;

/* `result` is 0 or a negative errno, and `cpu_ns` what it took. The task scan is gone by then. */
typedef void (*TaskScanDone)(void *context, int result, uint64_t cpu_ns);

int task_scan_start(Pool *readers, int link_fd, TaskScanDone done, void *context, TaskScan **ret);

/* It ends soon, and does not call back. */
void task_scan_cancel(TaskScan *task_scan);
