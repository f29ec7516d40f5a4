/*
 * Threads for work that may block, so that the event loop never does. Callers bound how much they submit. What a user
 * can block for ever, such as the reading of another process's files, belongs in an inquirer (inquirers.h).
 */
#pragma once

#include <systemd/sd-event.h>

#include "base/macros.h"

typedef struct Pool Pool;

/* Part of a larger object, which `done` usually frees. */
typedef struct Task {
    void (*run)(struct Task *task);  /* on one of the pool's threads */
    void (*done)(struct Task *task); /* afterwards, on the event loop */
    uint64_t cpu_ns;                 /* that `run` took */
    struct Task *next;
} Task;

/* Threads are added as tasks need them. Tasks start in the order submitted; with one thread they also end in it. */
int pool_new(sd_event *loop, const char *name, unsigned most_threads, Pool **ret);
void pool_submit(Pool *pool, Task *task);

/* Closes a descriptor off the loop: the last close of a deleted file, or of a BPF link, takes a while. */
void pool_close_fd(Pool *pool, int *fd);

/* Finishes every task first. If that takes longer than `timeout_ns`, the pool is left to the end of the process. */
void pool_free(Pool *pool, int64_t timeout_ns);
