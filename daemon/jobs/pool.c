#include "jobs/pool.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <time.h>

#include "base/array.h"
#include "base/clock.h"

typedef struct TaskList {
    Task *first, *last;
} TaskList;

struct Pool {
    pthread_mutex_t lock;
    pthread_cond_t has_waiting, has_finished;
    TaskList waiting, finished;
    bool is_stopping;
    size_t outstanding; /* submitted and not yet done; the loop's alone */
    size_t unfinished;  /* of those, waiting or running */
    int wake_fd;
    sd_event_source *wake_source;
    const char *name;
    size_t most_threads;
    ARRAY(pthread_t) threads;
};

static void list_push(TaskList *list, Task *task)
{
    task->next = NULL;
    *(list->first ? &list->last->next : &list->first) = task;
    list->last = task;
}

static void *run_tasks(void *context)
{
    Pool *pool = context;
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_stopping) {
        Task *task = pool->waiting.first;
        if (!task) {
            pthread_cond_wait(&pool->has_waiting, &pool->lock);
            continue;
        }
        pool->waiting.first = task->next;
        pthread_mutex_unlock(&pool->lock);
        uint64_t began_ns = clock_thread_ns();
        task->run(task);
        task->cpu_ns = clock_thread_ns() - began_ns;

        pthread_mutex_lock(&pool->lock);
        pool->unfinished--;
        bool was_empty = !pool->finished.first;
        list_push(&pool->finished, task);
        pthread_mutex_unlock(&pool->lock);
        if (was_empty) {
            pthread_cond_signal(&pool->has_finished);
            eventfd_write(pool->wake_fd, 1);
        }
        pthread_mutex_lock(&pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void report_finished(Pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    Task *task = TAKE(pool->finished.first);
    pthread_mutex_unlock(&pool->lock);
    for (Task *next; task; task = next) {
        next = task->next;
        pool->outstanding--;
        task->done(task);
    }
}

static int on_wake(UNUSED sd_event_source *source, int fd, UNUSED uint32_t events, void *context)
{
    eventfd_t count;
    eventfd_read(fd, &count);
    report_finished(context);
    return 0;
}

static int add_thread(Pool *pool)
{
    pthread_t *thread = &pool->threads.items[pool->threads.count];
    int r = pthread_create(thread, NULL, run_tasks, pool);
    if (r != 0)
        return -r;
    pthread_setname_np(*thread, pool->name);
    pool->threads.count++;
    return 0;
}

static int start(Pool *pool, sd_event *loop)
{
    pool->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pool->wake_fd < 0)
        return -errno;
    int r = sd_event_add_io(loop, &pool->wake_source, pool->wake_fd, EPOLLIN, on_wake, pool);
    if (r < 0)
        return r;
    r = ARRAY_RESERVE(&pool->threads, pool->most_threads);
    if (r < 0)
        return r;
    return add_thread(pool);
}

int pool_new(sd_event *loop, const char *name, unsigned most_threads, Pool **ret)
{
    Pool *pool = malloc(sizeof *pool);
    if (!pool)
        return -ENOMEM;
    *pool = (Pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                   .has_waiting = PTHREAD_COND_INITIALIZER,
                   .has_finished = PTHREAD_COND_INITIALIZER,
                   .name = name,
                   .most_threads = most_threads};
    int r = start(pool, loop);
    if (r < 0) {
        pool_free(pool, 0);
        return r;
    }
    *ret = pool;
    return 0;
}

void pool_submit(Pool *pool, Task *task)
{
    pool->outstanding++;
    pthread_mutex_lock(&pool->lock);
    list_push(&pool->waiting, task);
    pool->unfinished++;
    bool lacks_thread = pool->unfinished > pool->threads.count;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->has_waiting);

    /* Without another, the task waits for one of those that there are. */
    if (lacks_thread && pool->threads.count < pool->most_threads)
        add_thread(pool);
}

typedef struct CloseTask {
    Task task;
    int fd;
} CloseTask;

static void close_run(Task *task)
{
    close(CONTAINER_OF(task, CloseTask, task)->fd);
}

static void close_done(Task *task)
{
    free(task);
}

void pool_close_fd(Pool *pool, int *fd)
{
    CloseTask *closing = *fd >= 0 ? malloc(sizeof *closing) : NULL;
    if (!closing)
        return fd_close(fd);
    *closing = (CloseTask){{.run = close_run, .done = close_done}, TAKE_FD(*fd)};
    pool_submit(pool, &closing->task);
}

void pool_free(Pool *pool, int64_t timeout_ns)
{
    if (!pool)
        return;
    int64_t deadline_ns = (int64_t)clock_monotonic_ns() + timeout_ns;
    struct timespec deadline = {deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
    while (pool->outstanding) {
        pthread_mutex_lock(&pool->lock);
        int r = pool->finished.first
                    ? 0
                    : pthread_cond_clockwait(&pool->has_finished, &pool->lock, CLOCK_MONOTONIC, &deadline);
        pthread_mutex_unlock(&pool->lock);
        if (r != 0)
            return;
        report_finished(pool);
    }

    pthread_mutex_lock(&pool->lock);
    pool->is_stopping = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->has_waiting);
    ARRAY_EACH(thread, &pool->threads)
        pthread_join(*thread, NULL);
    array_release(&pool->threads);
    sd_event_source_disable_unref(pool->wake_source);
    fd_close(&pool->wake_fd);
    free(pool);
}
