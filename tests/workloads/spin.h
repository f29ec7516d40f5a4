/* For workloads whose call paths and CPU times are known. */
#pragma once

#include <stdlib.h>
#include <time.h>

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

/* After a call, so that it is no tail call and the caller keeps its frame. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static inline __attribute__((always_inline)) double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Uses that much CPU, nearly all of it in the function that it stands in. A macro, so that DWARF shows no frame. */
#define SPIN(seconds)                                                                                                  \
    do {                                                                                                               \
        for (double end_ = thread_seconds() + (seconds); thread_seconds() < end_;)                                     \
            for (unsigned round_ = 0; round_ < 400000; round_++)                                                       \
                __asm__ volatile("");                                                                                  \
    } while (0)

/* A function that only spins. */
#define SPINNER(name)                                                                                                  \
    FRAME void name(double seconds)                                                                                    \
    {                                                                                                                  \
        SPIN(seconds);                                                                                                 \
    }

/* A function that only calls another. */
#define CALLER(name, callee)                                                                                           \
    FRAME void name(double seconds)                                                                                    \
    {                                                                                                                  \
        callee(seconds);                                                                                               \
        KEEP_FRAME();                                                                                                  \
    }

static inline double seconds_from(const char *text)
{
    return strtod(text, NULL);
}
