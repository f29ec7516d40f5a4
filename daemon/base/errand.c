#include "base/errand.h"

#include <pthread.h>
#include <sched.h>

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

bool errands_start(void)
{
    static Errands errands = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER,
                              .is_busy = true};
    cpu_set_t cpus;
    pthread_attr_t attributes;
    if ((sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) < 2) || pthread_attr_init(&attributes))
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
