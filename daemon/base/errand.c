#include "base/errand.h"

#include <pthread.h>
#include <sched.h>

#include "base/io.h"

#define STACK_BYTES (512 * KIB)

typedef struct Errands {
    pthread_mutex_t lock;
    pthread_cond_t submitted, idle;
    Errand *first, *last;
    bool is_busy; /* with an errand, on either thread; and while the second one starts */
} Errands;

static _Thread_local Errands *own;

/* With the lock held. */
static void run_all(Errands *errands)
{
    for (errands->is_busy = true; errands->first; pthread_mutex_lock(&errands->lock)) {
        Errand *errand = EXCHANGE(errands->first, errands->first->next);
        pthread_mutex_unlock(&errands->lock);
        errand->run(errand);
    }
    errands->is_busy = false;
}

static void *serve(void *context)
{
    Errands *errands = context;
    pthread_mutex_lock(&errands->lock);
    for (;;) {
        run_all(errands);
        pthread_cond_signal(&errands->idle);
        while (!errands->first || errands->is_busy)
            pthread_cond_wait(&errands->submitted, &errands->lock);
    }
    return NULL;
}

/* The fourth field counts the runnable tasks at this moment, the caller among them. */
bool errands_have_spare_cpu(void)
{
    SCOPED(buffer_release) Buffer text = {0};
    const char *field = io_read_file("/proc/loadavg", KIB, &text) < 0 || !text.size ? NULL : buffer_text(&text);
    for (int skipped = 0; field && skipped < 3; skipped++)
        field = strchr(field + 1, ' ');
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) < 0 || CPU_COUNT(&cpus) > (field ? strtol(field, NULL, 10) : 1);
}

bool errands_start(void)
{
    static Errands errands = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER,
                              .is_busy = true};
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return false;
    pthread_t thread;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (pthread_create(&thread, &attributes, serve, &errands) == 0)
        own = &errands;
    pthread_attr_destroy(&attributes);
    errands_wait();
    return own;
}

void errand_submit(Errand *errand)
{
    if (!own)
        return errand->run(errand);
    errand->next = NULL;
    pthread_mutex_lock(&own->lock);
    *(own->first ? &own->last->next : &own->first) = errand;
    own->last = errand;
    pthread_mutex_unlock(&own->lock);
    pthread_cond_signal(&own->submitted);
}

void errand_take_back(Errand *errand)
{
    if (!own)
        return;
    pthread_mutex_lock(&own->lock);
    Errand **link = &own->first, *before = NULL;
    while (*link && *link != errand)
        link = &(before = *link)->next;
    bool is_waiting = *link;
    if (is_waiting && !(*link = errand->next))
        own->last = before;
    pthread_mutex_unlock(&own->lock);
    if (is_waiting)
        errand->run(errand);
}

void errands_wait(void)
{
    if (!own)
        return;
    pthread_mutex_lock(&own->lock);
    while (own->is_busy)
        pthread_cond_wait(&own->idle, &own->lock);
    run_all(own);
    pthread_mutex_unlock(&own->lock);
}
