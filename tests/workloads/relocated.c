/*
 * relocated CASE SECONDS: puts anonymous memory in the place of its own code, says so, and spins there once it has read
 * a line. With "copy" and "memfd" that has the same bytes. With "other" it has another function.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

SPINNER(leaf)
CALLER(outer, leaf)

/* It has pages of its own, which can be overwritten. */
#define SPARE_BYTES 65536
void spare(void);
__asm__(".text\n.balign 65536\n.type spare, %function\nspare:\n.fill 65536, 1, 0\n.size spare, 65536\n");

/* It calls nothing and refers to nothing, so it runs anywhere. */
static FRAME void count_down(void)
{
    for (unsigned round = 0; round < 400000; round++)
        __asm__ volatile("");
}

static int replace(void *start, size_t size, const void *content, size_t content_size, int fd)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, flags, fd, 0);
    if (copy == MAP_FAILED)
        return -1;
    memcpy(copy, content, content_size);
    __builtin___clear_cache(copy, copy + size);
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
        return -1;
    return mprotect(start, size, PROT_READ | PROT_EXEC);
}

static int move_code(int is_to_memfd)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4096];
    char *start = NULL, *end = NULL;
    while (maps && end <= (char *)leaf && fgets(line, sizeof line, maps)) {
        char *rest;
        start = (char *)strtoul(line, &rest, 16);
        end = (char *)strtoul(rest + 1, NULL, 16);
    }
    if (maps)
        fclose(maps);
    int fd = is_to_memfd ? memfd_create("code", 0) : -1;
    if (!start || (is_to_memfd && ftruncate(fd, end - start) < 0))
        return -1;
    return replace(start, (size_t)(end - start), start, (size_t)(end - start), fd);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    int is_other = strcmp(argv[1], "other") == 0;
    int r = is_other ? replace(spare, SPARE_BYTES, count_down, 64, -1) : move_code(strcmp(argv[1], "memfd") == 0);
    if (r < 0)
        return 1;
    puts("ready");
    fflush(stdout);
    getchar();
    if (!is_other)
        outer(seconds_from(argv[2]));
    while (thread_seconds() < seconds_from(argv[2]))
        spare();
    return 0;
}
