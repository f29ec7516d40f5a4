/* Calls and allocations whose numbers are known, for the probes to count. Arguments are pairs of a case and a count. */
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../../client/profd.h"

#define KEPT __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")

static volatile long sum;
static void *volatile held;
static jmp_buf escape;

KEPT static void nap(int ms)
{
    usleep(1000 * ms);
    NO_TAIL_CALL;
}

KEPT static void leaf(void)
{
    sum++;
}

KEPT static void often(long count)
{
    while (count--)
        leaf();
}

KEPT static void seldom(long count)
{
    while (count--)
        leaf();
}

KEPT static void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    nap(2);
    NO_TAIL_CALL;
}

static void *descend_often(void *unused)
{
    for (int i = 0; i < 5; i++)
        descend(4);
    return unused;
}

/* It leaves by a return, by a jump to another function, or by a table's. */
KEPT static void branch(int way)
{
    switch (way) {
    case 0:
        return;
    case 1:
        return nap(5);
    case 2:
        sum += 7;
        break;
    case 3:
        sum *= 3;
        break;
    case 4:
        sum ^= 9;
        break;
    case 5:
        longjmp(escape, 1);
    }
}

KEPT static int forward(const char *text)
{
    return puts(text);
}

KEPT static void unused(void)
{
    sum--;
}

static void calls(long count)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, descend_often, NULL);
    often(3 * count);
    seldom(count);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    for (volatile int i = 0; i < 12; i++)
        if (!setjmp(escape))
            branch(i % 6);
    nap(0);
    if (count < 0)
        unused(), forward("");
}

/* Each generation outlives brief children, and the last runs the program anew. */
static void family(const char *program, long generations)
{
    often(100);
    nap(50);
    for (int i = 0; i < 3; i++) {
        if (!fork())
            often(10), _exit(0);
        wait(NULL);
    }
    often(100);
    if (generations && fork())
        wait(NULL);
    else if (generations)
        family(program, generations - 1);
    else
        execl(program, program, "often", "1000", NULL);
}

KEPT static void grind(void)
{
    for (int i = 0; i < 3000; i++)
        sum++;
}

KEPT static void mill(long ms)
{
    while (clock() < ms * (CLOCKS_PER_SEC / 1000))
        for (int i = 0; i < 100; i++)
            grind();
}

KEPT static int marked(int depth)
{
    PROFD_SPAN("plan route");
    if (depth > 1)
        return marked(depth - 1);
    PROFD_SPAN_BEGIN("wait");
    nap(2);
    PROFD_SPAN_END("wait");
    return 0;
}

KEPT static void bare_marks(long count)
{
    while (count--) {
        PROFD_SPAN("empty");
    }
}

/* Its callers allocate at one depth, from one return address. */
KEPT static void *allocate(size_t size)
{
    void *block = malloc(size);
    NO_TAIL_CALL;
    return block;
}

KEPT static void leak(void)
{
    held = allocate(1000);
}

KEPT static void churn_small(void)
{
    free(held = allocate(100));
    NO_TAIL_CALL;
}

KEPT static void churn_large(void)
{
    free(held = allocate(3000));
    NO_TAIL_CALL;
}

KEPT static void *hoard(void *count)
{
    void **chain = NULL;
    for (long i = 0; i < (long)count; i++) {
        void **link = malloc(5000);
        *link = chain;
        chain = link;
    }
    return chain;
}

/* What one thread has hoarded, another frees. */
static void heap(long count)
{
    pthread_t thread;
    void **chain;
    pthread_create(&thread, NULL, hoard, (void *)(count / 10));
    for (long i = 0; i < count; i++) {
        churn_small();
        churn_large();
        if (i % 10 == 0)
            leak();
    }
    pthread_join(thread, (void **)&chain);
    for (void **next; chain; chain = next) {
        next = *chain;
        free(chain);
    }
}

/* 11 allocations of 2,047 bytes in all, of which 2,035 stay, and a failure. A larger calloc ends in memset. */
KEPT static void every_kind(void)
{
    void *block;
    held = malloc(1);
    held = calloc(2, 1);
    held = NULL;
    held = realloc(held, 4);
    held = realloc(held, 8);
    held = realloc(held, 0); /* NOLINT(clang-analyzer-optin.portability.UnixAPI): a case under test */
    held = reallocarray(held, 4, 4);
    held = memalign(64, 32);
    held = aligned_alloc(64, 64);
    held = posix_memalign(&block, 64, 128) ? NULL : block;
    held = valloc(256);
    held = malloc(512);
    held = calloc(32, 32);
    held = malloc(sum - 1);
}

/* Whether leaf begins with a breakpoint. */
static void tell(void)
{
    puts(*(const volatile unsigned char *)leaf == 0xcc ? "probed" : "clean");
}

static int run(const char *program, const char *name, long count)
{
    if (!strcmp(name, "calls"))
        calls(count);
    else if (!strcmp(name, "often"))
        often(count);
    else if (!strcmp(name, "tell"))
        often(count), tell();
    else if (!strcmp(name, "family"))
        family(program, count);
    else if (!strcmp(name, "mill"))
        mill(count);
    else if (!strcmp(name, "marks"))
        while (count--)
            marked(3);
    else if (!strcmp(name, "bare-marks"))
        bare_marks(count);
    else if (!strcmp(name, "heap"))
        heap(count);
    else if (!strcmp(name, "churn"))
        while (count--)
            churn_small();
    else if (!strcmp(name, "every-kind"))
        every_kind();
    else if (!strcmp(name, "pause"))
        profd_pause();
    else
        return 2;
    return 0;
}

/* Without arguments it takes them from its input, and answers each pair with a line. */
int main(int argc, char **argv)
{
    int status = 0;
    for (int i = 1; i + 1 < argc; i += 2)
        status |= run(argv[0], argv[i], atol(argv[i + 1]));
    char name[32], count[32];
    while (argc == 1 && puts("ready") && !fflush(stdout) && scanf("%31s %31s", name, count) == 2)
        status |= run(argv[0], name, atol(count));
    return status;
}
