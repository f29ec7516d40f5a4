#include "gateway/watchdog.h"

#include <pthread.h>

#include "base/clock.h"

/* For the work that follows a step's last wait, on a busy machine. */
#define MARGIN_NS (30 * NS_PER_S)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, WatchedStep) steps = LIST_HEAD_INITIALIZER(steps);

void watchdog_begin(WatchedStep *step, int64_t timeout_ns)
{
    step->deadline_ns = clock_monotonic_ns() + (uint64_t)(timeout_ns + MARGIN_NS);
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&steps, step, link);
    pthread_mutex_unlock(&lock);
}

void watchdog_extend(WatchedStep *step, int64_t more_ns)
{
    pthread_mutex_lock(&lock);
    step->deadline_ns += (uint64_t)more_ns;
    pthread_mutex_unlock(&lock);
}

void watchdog_end(WatchedStep *step)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(step, link);
    pthread_mutex_unlock(&lock);
}

bool watchdog_has_overdue_step(void)
{
    uint64_t now_ns = clock_monotonic_ns();
    bool has_overdue = false;
    pthread_mutex_lock(&lock);
    for (const WatchedStep *step = LIST_FIRST(&steps); step; step = LIST_NEXT(step, link))
        has_overdue |= now_ns > step->deadline_ns;
    pthread_mutex_unlock(&lock);
    return has_overdue;
}
