#include "source/gpu/watch.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "source/gpu/drivers.h"
#include "source/gpu/traced.h"

/* Drivers may be loaded after profd has started, and cards plugged in. */
#define SEARCH_INTERVAL_NS NS_PER_MINUTE

#define STUCK_NS (15 * NS_PER_S)
#define JOIN_TIMEOUT_NS (200 * NS_PER_MS)
#define REPORT_INTERVAL_NS (50 * NS_PER_MS)

/* News can wait this long, and a plain sleep is cheaper than one that it could end. */
#define NEWS_TIMEOUT_NS (2 * NS_PER_MS)

struct GpuWatch {
    pthread_t thread;
    int notice_fd;
    uint64_t interval_ns;
    GpuReadings readings;
    StringArray counters, texts;
    GpuContext context; /* the thread's alone */

    sem_t news; /* a condition variable would cost each poll a second system call */
    pthread_mutex_t lock;
    uint64_t due_ns, polling_since_ns;
    bool wants_notice, is_ending, has_ended, is_freed, is_abandoned;
    Scope scope;
    bool has_new_scope;
    int map_fds[2];
    size_t gpu_count;
    Error note;
    StringArray problems;
};

static void destroy(GpuWatch *watch)
{
    ARRAY_EACH(device, &watch->context.devices)
        gpu_device_free(*device);
    array_release(&watch->context.devices);
    gpu_processes_release(&watch->context.processes);
    gpu_readings_release(&watch->readings);
    strings_release(&watch->counters);
    strings_release(&watch->texts);
    strings_release(&watch->problems);
    scope_release(&watch->scope);
    fd_close(&watch->map_fds[0]);
    fd_close(&watch->map_fds[1]);
    fd_close(&watch->notice_fd);
    free(watch);
}

/* With the lock held. */
static void take_news(GpuWatch *watch)
{
    if (EXCHANGE(watch->has_new_scope, false))
        watch->scope = EXCHANGE(watch->context.processes.scope, watch->scope);
    if (watch->map_fds[0] >= 0)
        gpu_traced_add(&watch->context, TAKE_FD(watch->map_fds[0]), TAKE_FD(watch->map_fds[1]));
}

/* With the lock held. */
static void report(GpuWatch *watch)
{
    bool had_none = EXCHANGE(watch->gpu_count, 0) == 0;
    watch->note.message[0] = '\0';
    strings_release(&watch->problems);
    ARRAY_EACH(device, &watch->context.devices) {
        if ((*device)->product[0])
            error_format(&watch->note, 0, "%s%s%s (%s)", watch->note.message, watch->gpu_count++ ? ", " : "",
                         (*device)->product, (*device)->id);
        Error problem;
        error_format(&problem, 0, "GPU %s: %s", (*device)->id, (*device)->problem.message);
        if ((*device)->problem.message[0])
            strings_push(&watch->problems, problem.message);
    }
    watch->wants_notice |= had_none && watch->gpu_count;
}

/* Polls fall on round times of the wall clock, as the ends of windows do, so that no point straddles one. */
static uint64_t next_due_ns(uint64_t interval_ns)
{
    uint64_t now_ns = clock_monotonic_ns(), left_ns = interval_ns - (uint64_t)clock_wall_ns() % interval_ns;
    return now_ns + left_ns + (left_ns < interval_ns / 8 && left_ns < NS_PER_MS ? interval_ns : 0);
}

static void *run(void *argument)
{
    GpuWatch *watch = argument;
    GpuContext *context = &watch->context;
    uint64_t search_ns = 0, reported_ns = 0;
    prctl(PR_SET_TIMERSLACK, MINIMUM(watch->interval_ns / 50, NS_PER_MS));
    pthread_mutex_lock(&watch->lock);
    while (!watch->is_freed) {
        uint64_t now_ns = clock_monotonic_ns();
        bool is_last = watch->is_ending && !watch->has_ended;
        if (now_ns < watch->due_ns && !is_last) {
            struct timespec due = {(time_t)(watch->due_ns / NS_PER_S), (long)(watch->due_ns % NS_PER_S)};
            pthread_mutex_unlock(&watch->lock);
            if (watch->due_ns - now_ns > NEWS_TIMEOUT_NS)
                sem_clockwait(&watch->news, CLOCK_MONOTONIC, &due);
            else
                clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
            pthread_mutex_lock(&watch->lock);
            continue;
        }
        take_news(watch);
        watch->polling_since_ns = now_ns;
        pthread_mutex_unlock(&watch->lock);
        if (now_ns >= search_ns) {
            search_ns = now_ns + SEARCH_INTERVAL_NS - NS_PER_S;
            gpu_drivers_search(context);
        }
        /* A reading may find more devices. */
        for (size_t i = 0; i < context->devices.count; i++)
            gpu_drivers_poll(context, context->devices.items[i], is_last);

        pthread_mutex_lock(&watch->lock);
        watch->polling_since_ns = 0;
        watch->has_ended = is_last;
        watch->due_ns =
            is_last ? INT64_MAX : next_due_ns(context->devices.count ? watch->interval_ns : SEARCH_INTERVAL_NS);
        if (watch->wants_notice || now_ns >= reported_ns + REPORT_INTERVAL_NS) {
            reported_ns = now_ns;
            report(watch);
        }
        if (watch->wants_notice && watch->has_ended == watch->is_ending) {
            watch->wants_notice = false;
            eventfd_write(watch->notice_fd, 1);
        }
    }
    pthread_mutex_unlock(&watch->lock);
    ARRAY_EACH(device, &context->devices)
        gpu_device_free(*device);
    context->devices.count = 0;

    pthread_mutex_lock(&watch->lock);
    bool was_abandoned = EXCHANGE(watch->is_abandoned, true);
    pthread_mutex_unlock(&watch->lock);
    if (was_abandoned)
        destroy(watch);
    return NULL;
}

static int prepare(GpuWatch *watch, const GpuWatchOptions *options)
{
    JobUser user = jobs_user(options->jobs);
    int r = strings_push(&watch->texts, options->sysfs) | strings_push(&watch->texts, jobs_program(options->jobs)) |
            strings_push(&watch->texts, path_of("%u", user.uid).text) |
            strings_push(&watch->texts, path_of("%u", user.gid).text);
    ARRAY_EACH(name, options->counters)
        r |= strings_push(&watch->counters, *name);
    if (r < 0)
        return r;
    char *const *texts = watch->texts.items;
    watch->context = (GpuContext){texts[0], &watch->counters, options->is_recording,       texts[1],
                                  texts[2], texts[3],         .readings = &watch->readings};
    watch->notice_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return watch->notice_fd < 0 ? -errno : scope_copy(options->scope, &watch->context.processes.scope);
}

int gpu_watch_start(const GpuWatchOptions *options, GpuWatch **ret)
{
    GpuWatch *watch = malloc(sizeof *watch);
    if (!watch)
        return -ENOMEM;
    *watch = (GpuWatch){.notice_fd = -1,
                        .interval_ns = options->interval_ns,
                        .readings = GPU_READINGS_EMPTY,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .map_fds = {-1, -1}};
    sem_init(&watch->news, 0, 0);
    int r = prepare(watch, options);
    if (r == 0)
        r = -pthread_create(&watch->thread, NULL, run, watch);
    if (r < 0) {
        destroy(watch);
        return r;
    }
    pthread_setname_np(watch->thread, "profd-gpu");
    *ret = watch;
    return 0;
}

/* Whichever of the two is done with it last frees it. */
void gpu_watch_free(GpuWatch *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->lock);
    watch->is_freed = true;
    sem_post(&watch->news);
    pthread_mutex_unlock(&watch->lock);

    uint64_t end_ns = clock_monotonic_ns() + JOIN_TIMEOUT_NS;
    struct timespec end = {(time_t)(end_ns / NS_PER_S), (long)(end_ns % NS_PER_S)};
    if (pthread_clockjoin_np(watch->thread, NULL, CLOCK_MONOTONIC, &end) != 0)
        pthread_detach(watch->thread);
    pthread_mutex_lock(&watch->lock);
    bool was_abandoned = EXCHANGE(watch->is_abandoned, true);
    pthread_mutex_unlock(&watch->lock);
    if (was_abandoned)
        destroy(watch);
}

int gpu_watch_fd(const GpuWatch *watch)
{
    return watch->notice_fd;
}

bool gpu_watch_is_behind(GpuWatch *watch, bool is_last)
{
    pthread_mutex_lock(&watch->lock);
    watch->is_ending |= is_last;
    bool is_behind = watch->is_ending != watch->has_ended || clock_monotonic_ns() >= watch->due_ns;
    watch->wants_notice |= is_behind;
    if (is_last)
        sem_post(&watch->news);
    pthread_mutex_unlock(&watch->lock);
    return is_behind;
}

void gpu_watch_set_scope(GpuWatch *watch, const Scope *scope)
{
    pthread_mutex_lock(&watch->lock);
    scope_release(&watch->scope);
    watch->has_new_scope = scope_copy(scope, &watch->scope) == 0;
    pthread_mutex_unlock(&watch->lock);
}

void gpu_watch_set_maps(GpuWatch *watch, int work_fd, int memory_fd)
{
    pthread_mutex_lock(&watch->lock);
    watch->map_fds[0] = fcntl(work_fd, F_DUPFD_CLOEXEC, 0);
    watch->map_fds[1] = fcntl(memory_fd, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_unlock(&watch->lock);
}

bool gpu_watch_take(GpuWatch *watch, uint32_t *next, Buffer *events)
{
    return gpu_readings_take(&watch->readings, next, events);
}

size_t gpu_watch_describe(GpuWatch *watch, Error *note)
{
    pthread_mutex_lock(&watch->lock);
    size_t count = watch->gpu_count;
    *note = watch->note;
    pthread_mutex_unlock(&watch->lock);
    return count;
}

void gpu_watch_list_problems(GpuWatch *watch, StringArray *problems)
{
    pthread_mutex_lock(&watch->lock);
    ARRAY_EACH(problem, &watch->problems)
        strings_push(problems, *problem);
    if (watch->polling_since_ns && clock_monotonic_ns() > watch->polling_since_ns + STUCK_NS)
        strings_push(problems, "a GPU's driver does not answer, so the GPUs' counters are missing; look for a hang in "
                               "the kernel's log");
    pthread_mutex_unlock(&watch->lock);
}

uint64_t gpu_watch_spent_ns(const GpuWatch *watch)
{
    clockid_t clock;
    struct timespec used = {0};
    if (pthread_getcpuclockid(watch->thread, &clock) == 0)
        clock_gettime(clock, &used);
    return (uint64_t)(used.tv_sec * NS_PER_S + used.tv_nsec);
}
