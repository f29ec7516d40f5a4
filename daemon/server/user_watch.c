#include "server/user_watch.h"

#include "base/clock.h"
#include "process/user_names.h"

/* Only for a machine that has run out of inotify watches. */
#define POLL_US ((uint64_t)(10 * NS_PER_S / NS_PER_US))

typedef enum WatchState {
    WATCH_IDLE,
    WATCH_READING,
    WATCH_READING_STALE, /* the file has changed again meanwhile */
    WATCH_FREED,         /* during a reading */
} WatchState;

struct UserWatch {
    Pool *readers;
    WatchState state;
    Task reading;
    sd_event_source *replaced, *rewritten, *timer;
};

static void read_again(UserWatch *watch)
{
    if (watch->state != WATCH_IDLE) {
        watch->state = WATCH_READING_STALE;
        return;
    }
    watch->state = WATCH_READING;
    pool_submit(watch->readers, &watch->reading);
}

static void reading_run(UNUSED Task *task)
{
    user_names_read();
}

static void reading_done(Task *task)
{
    UserWatch *watch = CONTAINER_OF(task, UserWatch, reading);
    WatchState before = EXCHANGE(watch->state, WATCH_IDLE);
    if (before == WATCH_FREED)
        free(watch);
    else if (before == WATCH_READING_STALE)
        read_again(watch);
}

static int on_change(UNUSED sd_event_source *source, const struct inotify_event *event, void *context)
{
    if (!event->len || string_equal(event->name, USER_NAMES_FILE))
        read_again(context);
    return 0;
}

static int on_timer(sd_event_source *timer, UNUSED uint64_t usec, void *context)
{
    read_again(context);
    sd_event_source_set_time_relative(timer, POLL_US);
    return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

/* The directory tells when the file is replaced. A file that is mounted into a container has to be watched itself. */
static int add_watches(UserWatch *watch, sd_event *loop)
{
    int r = sd_event_add_inotify(loop, &watch->replaced, USER_NAMES_DIRECTORY, IN_MOVED_TO | IN_CLOSE_WRITE, on_change,
                                 watch);
    if (r < 0)
        return r;
    return sd_event_add_inotify(loop, &watch->rewritten, USER_NAMES_DIRECTORY "/" USER_NAMES_FILE, IN_CLOSE_WRITE,
                                on_change, watch);
}

UserWatch *user_watch_new(sd_event *loop, Pool *readers)
{
    UserWatch *watch = malloc(sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (UserWatch){.readers = readers, .reading = {.run = reading_run, .done = reading_done}};
    int r = add_watches(watch, loop);
    if (r < 0)
        r = sd_event_add_time_relative(loop, &watch->timer, CLOCK_MONOTONIC, POLL_US, 0, on_timer, watch);
    if (r < 0) {
        user_watch_free(watch);
        return NULL;
    }
    return watch;
}

void user_watch_free(UserWatch *watch)
{
    if (!watch)
        return;
    sd_event_source_disable_unref(watch->replaced);
    sd_event_source_disable_unref(watch->rewritten);
    sd_event_source_disable_unref(watch->timer);
    if (watch->state == WATCH_IDLE)
        free(watch);
    else
        watch->state = WATCH_FREED;
}
