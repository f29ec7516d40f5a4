/* Programs that make many names. Each prints how often it went to sleep. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "spin.h"

#define STACK_BYTES 65536

static long count, naps;

static void take_name(const char *stem, long number)
{
    char name[32];
    snprintf(name, sizeof name, "%s-%ld", stem, number);
    prctl(PR_SET_NAME, name);
}

static void *nap_in_crowd(void *number)
{
    take_name("pool", *(long *)number);
    for (long i = 0; i < naps; i++)
        usleep(500000);
    return NULL;
}

/* COUNT threads, each with a name of its own, sleep NAPS times. */
static void crowd(void)
{
    pthread_t *threads = calloc(count, sizeof *threads);
    long *numbers = calloc(count, sizeof *numbers);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    for (long i = 0; i < count; i++) {
        numbers[i] = i;
        if (pthread_create(&threads[i], &small, nap_in_crowd, &numbers[i]) != 0)
            abort();
    }
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    free(numbers);
}

/* One thread sleeps NAPS times for 5 ms, and goes round COUNT names. */
static void *rename_self(void *unused)
{
    for (long i = 0; i < naps; i++) {
        take_name("req", i % count);
        usleep(5000);
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    count = strtol(argv[2], NULL, 10);
    naps = strtol(argv[3], NULL, 10);
    pthread_t thread;
    if (strcmp(argv[1], "crowd") == 0)
        crowd();
    else if (strcmp(argv[1], "main") == 0)
        rename_self(NULL);
    else if (pthread_create(&thread, NULL, rename_self, NULL) == 0)
        pthread_join(thread, NULL);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_nvcsw);
    return 0;
}
