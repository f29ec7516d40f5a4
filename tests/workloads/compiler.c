/*
 * Puts two functions at one address in turn, each called from a function of its own, and names them.
 * Usage: map|dump|silent SECONDS TURNS [OWNER]. A jitdump goes into the working directory. With "append" in place of
 * "map", a map that is there already is kept.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const char loop[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";

static void *code;
static int fd = -1, is_dump;

static void must(int holds)
{
    if (!holds) {
        perror("compiler");
        exit(1);
    }
}

static void announce(const char name[8])
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t load[10] = {(uint64_t)sizeof load << 32,
                         (uint64_t)(now.tv_sec * 1000000000 + now.tv_nsec),
                         0,
                         (uintptr_t)code,
                         (uintptr_t)code,
                         16};
    memcpy(&load[7], name, 8);
    if (is_dump)
        must(write(fd, load, sizeof load) == sizeof load);
    else if (fd >= 0)
        dprintf(fd, "%lx 10 %s\n", (unsigned long)code, name);
}

#define RUNNER(name, text)                                                                                             \
    static FRAME void name(double seconds)                                                                             \
    {                                                                                                                  \
        announce(text);                                                                                                \
        for (double end = thread_seconds() + seconds; thread_seconds() < end;)                                         \
            ((void (*)(long))code)(300000);                                                                            \
    }

RUNNER(run_red, "jit_red")
RUNNER(run_sky, "jit_sky")

int main(int argc, char **argv)
{
    char path[64];
    must(argc >= 4);
    is_dump = strcmp(argv[1], "dump") == 0;
    snprintf(path, sizeof path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    if (strcmp(argv[1], "silent") != 0)
        must((fd = open(path, O_RDWR | O_CREAT | (strcmp(argv[1], "append") ? O_TRUNC : O_APPEND), 0644)) >= 0);
    if (argc > 4)
        must(fchown(fd, (uid_t)strtol(argv[4], NULL, 10), 0) == 0);
    if (is_dump)
        must(write(fd, (uint32_t[10]){0x4a695444, 1, 40, 62}, 40) == 40 &&
             mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    code = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    must(code != MAP_FAILED);
    memcpy(code, loop, sizeof loop);
    for (long turn = 0; turn < strtol(argv[3], NULL, 10); turn++)
        (turn % 2 ? run_sky : run_red)(seconds_from(argv[2]));
    return 0;
}
