/* faults PAGES PAGES NAPS: causes software events in known functions, and prints the kernel's own totals as JSON. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "spin.h"

/* One fault for each page. */
#define TOUCHER(name)                                                                                                  \
    FRAME void name(size_t pages)                                                                                      \
    {                                                                                                                  \
        size_t page = (size_t)getpagesize();                                                                           \
        for (size_t done = 0; done < pages; done += 100) {                                                             \
            char *memory = mmap(NULL, 100 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);         \
            madvise(memory, 100 * page, MADV_NOHUGEPAGE);                                                              \
            for (size_t i = 0; i < 100; i++)                                                                           \
                ((volatile char *)memory)[i * page] = 1;                                                               \
            munmap(memory, 100 * page);                                                                                \
            usleep(2000);                                                                                              \
        }                                                                                                              \
    }

TOUCHER(touch_many)
TOUCHER(touch_few)
SPINNER(compute)

FRAME void nap(size_t count)
{
    for (size_t i = 0; i < count; i++)
        usleep(2000);
}

int main(int count, char **arguments)
{
    if (count != 4)
        return 2;
    compute(0.3);
    touch_many(strtoul(arguments[1], NULL, 10));
    touch_few(strtoul(arguments[2], NULL, 10));
    nap(strtoul(arguments[3], NULL, 10));
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("{\"faults\": %ld, \"seconds\": %f}\n", usage.ru_minflt + usage.ru_majflt, thread_seconds());
    return 0;
}
