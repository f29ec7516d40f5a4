/* roots CASE SECONDS: stacks that begin in the C library in an unusual way, or that end there. */
#include <pthread.h>
#include <string.h>

#include "spin.h"

static double seconds;

SPINNER(leaf)

static FRAME void *in_thread(void *result)
{
    leaf(seconds);
    return result;
}

static FRAME void at_exit(void)
{
    leaf(seconds);
    KEEP_FRAME();
}

static FRAME void in_library(void)
{
    static char bytes[1 << 20];
    void *(*volatile fill)(void *, int, size_t) = memset;
    for (double end = thread_seconds() + seconds; thread_seconds() < end;)
        fill(bytes, 1, sizeof bytes);
}

static FRAME void threads(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    in_library();
    atexit(at_exit);
    KEEP_FRAME();
}

#ifdef __GLIBC__
#include <ucontext.h>

static FRAME void in_fiber(void)
{
    leaf(seconds);
    KEEP_FRAME();
}

static void fiber(void)
{
    static char stack[1 << 15];
    static ucontext_t started, resumed;
    getcontext(&started);
    started.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    started.uc_link = &resumed;
    makecontext(&started, in_fiber, 0);
    swapcontext(&resumed, &started);
}
#endif

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    seconds = seconds_from(argv[2]);
    if (strcmp(argv[1], "threads") == 0)
        threads();
#ifdef __GLIBC__
    if (strcmp(argv[1], "fiber") == 0)
        fiber();
#endif
    return 0;
}
