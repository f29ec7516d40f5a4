/*
 * The control for a poll: poller POLLS GROUP COUNTABLE... wakes each millisecond to read those KGSL counters, does
 * nothing with them, and prints the microseconds of CPU that one poll took.
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>

#define MAX_ENTRIES 100

static int64_t read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int main(int argc, char **argv)
{
    static uint32_t entries[MAX_ENTRIES][4];
    int count = (argc - 2) / 2, fd = open("/dev/kgsl-3d0", O_RDWR);
    if (count < 1 || count > MAX_ENTRIES || fd < 0)
        errx(1, "needs /dev/kgsl-3d0, a number of polls, and pairs of group and countable");
    for (int i = 0; i < count; i++) {
        for (int k = 0; k < 2; k++)
            entries[i][k] = (uint32_t)atoi(argv[2 + 2 * i + k]);
        if (ioctl(fd, 0xC0140938, (uint32_t[5]){entries[i][0], entries[i][1]}) < 0)
            err(1, "cannot reserve a counter");
    }
    prctl(PR_SET_TIMERSLACK, 20000);
    int64_t polls = atoi(argv[1]), began_ns = read_ns(CLOCK_PROCESS_CPUTIME_ID);
    for (int64_t i = 0; i < polls; i++) {
        int64_t due_ns = (read_ns(CLOCK_MONOTONIC) / 1000000 + 1) * 1000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due_ns / 1000000000, due_ns % 1000000000},
                        NULL);
        if (ioctl(fd, 0xC018093B, (uint64_t[3]){(uintptr_t)entries, (uint64_t)count}) < 0)
            err(1, "cannot read the counters");
    }
    printf("%f\n", (double)(read_ns(CLOCK_PROCESS_CPUTIME_ID) - began_ns) / 1e3 / (double)polls);
    return 0;
}
