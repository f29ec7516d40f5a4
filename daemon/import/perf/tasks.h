/* The recorded machine's threads, their names and their mappings, as perf's records tell of them. */
#pragma once

#include "base/map.h"
#include "import/perf/kernel.h"
#include "import/perf/records.h"

typedef struct PerfTask {
    uint32_t tid;
    char name[64];
    uint32_t version;    /* rises with each renaming */
    AddressSpace *space; /* only a process's first thread has one */
    Buffer labels;
    const struct PerfTask *labelled_process;
    uint32_t labelled_version; /* of both */
} PerfTask;

/* Set the first member to MAP_KEYED_BY(uint32_t), and the kernel's first two. */
typedef struct PerfTasks {
    Map by_tid;
    PerfKernel kernel;
} PerfTasks;

void perf_tasks_release(PerfTasks *tasks);

/* Applies a record of a mapping, a name or a fork. Others are ignored. 0 or -ENOMEM. */
int perf_tasks_apply(PerfTasks *tasks, const PerfRecord *record);

/* It is added if it is new. NULL without memory. */
PerfTask *perf_tasks_get(PerfTasks *tasks, uint32_t tid);

/* They last until the thread's next call. */
Labels perf_task_labels(PerfTask *thread, const PerfTask *process);
