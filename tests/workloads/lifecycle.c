/* lifecycle CASE SECONDS [ARGUMENT...]: the ways in which processes and their code come and go. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

typedef void (*Enter)(const void *next, double seconds);

static double duration;

SPINNER(in_parent)
SPINNER(in_child)
SPINNER(in_thread)

/* Lets a test start profd on a process that is already under way. */
static void await_line(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
}

static void *survivor(void *waits)
{
    prctl(PR_SET_NAME, "survivor");
    if (waits)
        await_line();
    in_thread(duration);
    return NULL;
}

static int forks(void)
{
    if (fork() == 0) {
        in_child(duration);
        _exit(0);
    }
    wait(NULL);
    in_parent(duration);
    return 0;
}

/* Runs each program in turn under one pid. */
static int reuse_pid(char **programs, char *seconds)
{
    pid_t pid = 0;
    for (; *programs; programs++) {
        struct clone_args arguments = {
            .exit_signal = SIGCHLD, .set_tid = pid ? (uintptr_t)&pid : 0, .set_tid_size = !!pid};
        pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
        if (pid == 0)
            _exit(execl(*programs, *programs, seconds, NULL));
        if (pid < 0)
            return 1;
        waitpid(pid, NULL, 0);
        printf("%d\n", pid);
    }
    return 0;
}

/* Loads, runs and unloads each library in turn, and prints where it was. */
static int reload(char **libraries)
{
    for (; *libraries; libraries++) {
        void *library = dlopen(*libraries, RTLD_NOW);
        Enter enter = library ? (Enter)dlsym(library, "enter") : NULL;
        if (!enter)
            return 1;
        printf("%p\n", (void *)enter);
        enter(NULL, duration);
        dlclose(library);
    }
    return 0;
}

FRAME int below_large_frame(char **libraries)
{
    volatile char room[200000];
    room[0] = 0;
    return reload(libraries) + room[0];
}

/* Like a JIT compiler, maps and drops executable memory again and again, at ever new addresses. */
FRAME int remap(long count)
{
    for (long i = 0;; i++) {
        if (i % count == 0) {
            in_parent(i ? duration : 0);
            await_line();
        }
        void *at = (void *)(uintptr_t)(0x100000000000 + i * 8192);
        if (mmap(at, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != at)
            return 1;
        munmap(at, 4096);
        if (i % 500 == 0)
            usleep(1000);
    }
}

/* Calls through all the libraries at once. */
static int chain(char **libraries)
{
    static Enter links[1024];
    for (size_t i = 0; libraries[i] && i < 1023; i++)
        links[i] = (Enter)dlsym(dlopen(libraries[i], RTLD_NOW), "enter");
    if (!links[0])
        return 1;
    links[0](links + 1, duration);
    return 0;
}

/* Starts a program that many times a second, for the duration. */
static int storm(double rate, char **program)
{
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    for (long left = (long)(duration * rate); left > 0; left--) {
        if (fork() == 0)
            _exit(execv(program[0], program));
        wait(NULL);
        next.tv_nsec += (long)(1e9 / rate);
        next.tv_sec += next.tv_nsec / 1000000000;
        next.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
    }
    return 0;
}

static void *exec_from_thread(void *program)
{
    await_line();
    execv(*(char **)program, program);
    return NULL;
}

int main(int argc, char **argv)
{
    const char *name = argc > 2 ? argv[1] : "";
    duration = argc > 2 ? seconds_from(argv[2]) : 0;
    pthread_t thread;
    if (strcmp(name, "main-exits") == 0) {
        pthread_create(&thread, NULL, survivor, argv[3]);
        pthread_exit(NULL);
    }
    if (strcmp(name, "thread-execs") == 0)
        return pthread_create(&thread, NULL, exec_from_thread, argv + 3) || pause();
    if (strcmp(name, "waits") == 0) {
        if (argv[3])
            prctl(PR_SET_NAME, argv[3]);
        await_line();
        return forks();
    }
    if (strcmp(name, "forks") == 0)
        return forks();
    if (strcmp(name, "reuse-pid") == 0)
        return reuse_pid(argv + 3, argv[2]);
    if (strcmp(name, "reload") == 0)
        return reload(argv + 3);
    if (strcmp(name, "reload-below") == 0)
        return below_large_frame(argv + 3) != 0;
    if (strcmp(name, "remap") == 0)
        return remap(strtol(argv[3], NULL, 10)) + 1;
    if (strcmp(name, "chain") == 0)
        return chain(argv + 3);
    return strcmp(name, "storm") == 0 ? storm(seconds_from(argv[3]), argv + 4) : 2;
}
