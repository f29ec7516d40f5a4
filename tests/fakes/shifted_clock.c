/* Preloaded, it moves one process's wall clock by SHIFT_S seconds, and leaves the machine's alone. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef SHIFT_S
#define SHIFT_S 0
#endif

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (result == 0 && clock == CLOCK_REALTIME)
        time->tv_sec += SHIFT_S;
    return result;
}
