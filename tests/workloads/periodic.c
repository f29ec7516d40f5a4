/*
 * periodic CYCLE_US JOB_US SECONDS: in each cycle, five jobs start at even distances and take JOB_US each, as the
 * timers of a service do. Prints the CPU time of each.
 */
#include <stdio.h>

#include "spin.h"

#define JOBS 5

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

#define JOB(name)                                                                                                      \
    FRAME void name(long end_ns)                                                                                       \
    {                                                                                                                  \
        while (now_ns() < end_ns)                                                                                      \
            KEEP_FRAME();                                                                                              \
    }

JOB(job_0)
JOB(job_1)
JOB(job_2)
JOB(job_3)
JOB(job_4)

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    void (*const jobs[JOBS])(long) = {job_0, job_1, job_2, job_3, job_4};
    long distance_ns = (long)(seconds_from(argv[1]) * 1000) / JOBS, job_ns = (long)(seconds_from(argv[2]) * 1000);
    long first_ns = now_ns(), turns = (long)(seconds_from(argv[3]) * 1e9) / distance_ns;
    double seconds[JOBS] = {0};
    for (long turn = 0; turn < turns; turn++) {
        long start_ns = first_ns + turn * distance_ns;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){start_ns / 1000000000L, start_ns % 1000000000L}, NULL);
        double before = thread_seconds();
        jobs[turn % JOBS](start_ns + job_ns);
        seconds[turn % JOBS] += thread_seconds() - before;
    }
    for (int job = 0; job < JOBS; job++)
        printf("%f\n", seconds[job]);
    return 0;
}
