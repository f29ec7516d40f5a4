/* What the workloads that wait share: their own clocks, and named threads. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone)) static

/* After a call, so that it is no tail call. */
#define STAY() __asm__ volatile("")

#define MS 1000000L

static inline void must(int is_fine)
{
    if (!is_fine) {
        perror(program_invocation_short_name);
        exit(1);
    }
}

static inline long clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static inline long now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static inline struct timespec span(long ns)
{
    return (struct timespec){ns / (1000 * MS), ns % (1000 * MS)};
}

static inline long blockings(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* The time that this thread has spent waiting for a CPU. */
static inline long run_delay_ns(void)
{
    char line[128] = "", *rest;
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);
    must(read(fd, line, sizeof line - 1) > 0);
    close(fd);
    strtol(line, &rest, 10);
    return strtol(rest, NULL, 10);
}

/* Time that passes, less what the thread spends on a CPU or waiting for one. */
static inline long blocked_clock_ns(void)
{
    return now_ns() - clock_ns(CLOCK_THREAD_CPUTIME_ID) - run_delay_ns();
}

static inline void stay_on_this_cpu(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    must(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

typedef struct Start {
    const char *name;
    void *(*run)(void *);
} Start;

static inline void *run_named(void *start)
{
    prctl(PR_SET_NAME, ((Start *)start)->name);
    return ((Start *)start)->run(NULL);
}

static inline pthread_t start(const char *name, void *(*run)(void *))
{
    pthread_t thread;
    Start *given = malloc(sizeof *given);
    *given = (Start){name, run};
    must(pthread_create(&thread, NULL, run_named, given) == 0);
    return thread;
}
