/* Memory with a known owner: leaks CASE MEBIBYTES SECONDS. Each prints the bytes that it has kept, and is then killed.
 */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "waiting.h"

#define MIB (1L << 20)
#define PIECE (MIB / 4)
#define HUGE_PAGE (2 * MIB)

static long pieces, pause_ns, kept_bytes;

static void rest(long ns)
{
    struct timespec duration = span(ns);
    nanosleep(&duration, NULL);
}

static char *map(long bytes)
{
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    must(pages != MAP_FAILED);
    return pages;
}

/* A function would be the one that touches the pages. */
#define FILL(pages, bytes)                                                                                             \
    for (long at = 0; at < (bytes); at += 4096)                                                                        \
    ((volatile char *)(pages))[at] = 1

FRAME char *remember_session(char *pages, long bytes)
{
    FILL(pages, bytes);
    kept_bytes += bytes;
    return pages;
}

FRAME void temp_buffer(void)
{
    char *pages = map(10 * PIECE);
    FILL(pages, 10 * PIECE);
    munmap(pages, 10 * PIECE);
}

/* Beside ten times as much churn. */
static void case_leak(void)
{
    for (long i = 0; i < pieces; i++, rest(pause_ns)) {
        temp_buffer();
        remember_session(malloc(PIECE), PIECE);
    }
}

static void case_huge(void)
{
    char *pages = map(pieces * PIECE + HUGE_PAGE);
    pages += HUGE_PAGE - (long)pages % HUGE_PAGE;
    madvise(pages, pieces * PIECE, MADV_HUGEPAGE);
    for (long i = 0; i < pieces; i++, rest(pause_ns))
        remember_session(pages + i * PIECE, PIECE);
}

FRAME void warm_pool(char *pages)
{
    FILL(pages, pieces * PIECE);
    STAY();
}

/* The function that keeps the pages never touches one first. */
static void case_pooled(void)
{
    char *pool = map(pieces * PIECE);
    warm_pool(pool);
    for (long i = 0; i < pieces; i++, rest(pause_ns))
        remember_session(pool + i * PIECE, PIECE);
}

FRAME void read_zeros(const volatile char *pages, long bytes)
{
    for (long at = 0; at < bytes; at += 4096)
        (void)pages[at];
}

FRAME void write_again(char *pages, long bytes)
{
    FILL(pages, bytes);
    STAY();
}

/* Faults that add nothing: reads of fresh pages, and writes to pages that a fork has protected. */
static void case_refaulted(void)
{
    long bytes = pieces * PIECE;
    char *pages = remember_session(map(bytes), bytes);
    rest(2000 * MS);
    read_zeros(map(bytes), bytes);
    if (fork() == 0)
        _exit(0);
    wait(NULL);
    write_again(pages, bytes);
    rest(pieces * pause_ns);
}

/* It gives back the first half. */
static void case_freed(void)
{
    char *first = map(pieces * PIECE);
    warm_pool(first);
    rest(2000 * MS);
    remember_session(map(pieces * PIECE), pieces * PIECE);
    munmap(first, pieces * PIECE);
    rest(pieces * pause_ns);
}

/* It does nothing but fault, and prints the nanoseconds for each fault. */
static void case_storm(void)
{
    remember_session(map(16 * MIB), 16 * MIB);
    long began_ns = now_ns();
    for (long i = 0; i < pieces / 10; i++)
        temp_buffer();
    long faults = pieces / 10 * 10 * PIECE / 4096;
    printf("%.1f\n", (double)(now_ns() - began_ns) / (double)faults);
    exit(0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"leak", case_leak},           {"huge", case_huge},   {"pooled", case_pooled},
                 {"refaulted", case_refaulted}, {"freed", case_freed}, {"storm", case_storm}};
    if (argc != 4)
        return 2;
    pieces = strtol(argv[2], NULL, 10) * MIB / PIECE;
    pause_ns = strtol(argv[3], NULL, 10) * 1000 * MS / pieces;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(cases[i].name, argv[1]) == 0) {
            cases[i].run();
            printf("%ld\n", kept_bytes);
            fflush(stdout);
            raise(SIGKILL);
        }
    return 2;
}
