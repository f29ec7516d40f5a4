#include "client/import_folder.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/io.h"
#include "base/log.h"
#include "base/proto.h"
#include "client/trace_folder.h"

#define LOOK_AGAIN_MS 100

typedef struct Serving {
    const FolderImport *import;
    TraceFolder folder;
    int signal_fd;
    sigset_t stopping;
    bool wants_listing, was_listed, has_progress;
} Serving;

static void erase_progress(Serving *serving)
{
    if (EXCHANGE(serving->has_progress, false))
        fputs("\r\033[K", stderr);
}

static void show_progress(Serving *serving, const Profd__FileWanted *progress)
{
    if (serving->import->follows || !isatty(STDERR_FILENO))
        return;
    serving->has_progress = true;
    if (progress->events)
        fprintf(stderr, "\rprofctl: importing, %" PRIu64 " events so far\033[K", progress->events);
    else
        fprintf(stderr, "\rprofctl: importing, %u%%\033[K", MINIMUM(progress->percent, 100));
}

/* From here a signal ends profctl, and the daemon keeps what it has. */
static void stop_following(Serving *serving)
{
    struct signalfd_siginfo info;
    while (serving->signal_fd >= 0 && read(serving->signal_fd, &info, sizeof info) > 0)
        continue;
    if (serving->signal_fd >= 0)
        sigprocmask(SIG_UNBLOCK, &serving->stopping, NULL);
    fd_close(&serving->signal_fd);
}

static void serving_release(Serving *serving)
{
    erase_progress(serving);
    stop_following(serving);
}

static int catch_signals(Serving *serving, Error *error)
{
    sigemptyset(&serving->stopping);
    sigaddset(&serving->stopping, SIGINT);
    sigaddset(&serving->stopping, SIGTERM);
    if (!io_signal_is_ignored(SIGHUP))
        sigaddset(&serving->stopping, SIGHUP);
    serving->signal_fd = signalfd(-1, &serving->stopping, SFD_CLOEXEC | SFD_NONBLOCK);
    if (serving->signal_fd < 0)
        return error_set(error, -errno, "cannot wait for signals: %m");
    return sigprocmask(SIG_BLOCK, &serving->stopping, NULL);
}

/* Takes over the descriptor. */
static void answer(const Serving *serving, int fd)
{
    uint8_t failure = fd < 0 ? (uint8_t)-fd : 0;
    io_send(serving->import->socket_fd, &failure, 1, &(IntArray){&fd, fd >= 0, 0});
    fd_close(&fd);
}

static int answer_listing(Serving *serving, Error *error)
{
    SCOPED(buffer_release) Buffer paths = {0};
    int r = 0; /* 1 if there is a listing */
    if (serving->import->follows)
        r = trace_folder_list_chunk(&serving->folder, &paths, error);
    else if (!serving->was_listed) {
        serving->was_listed = true;
        r = trace_folder_list(&serving->folder, &paths, error);
        if (r == 0)
            r = 1;
    }
    if (r < 0 || (r == 0 && serving->signal_fd >= 0))
        return r;
    serving->wants_listing = false;
    answer(serving, r ? io_memory_file(paths.bytes, paths.size) : -ENOENT);
    return 0;
}

/* False once the worker is gone. */
static bool take_question(Serving *serving)
{
    uint8_t packet[2 * PATH_MAX];
    ssize_t size = io_receive(serving->import->socket_fd, packet, sizeof packet, NULL);
    AUTO(proto_free)
    Profd__FileWanted *wanted = size > 0 ? profd__file_wanted__unpack(NULL, (size_t)size, packet) : NULL;
    if (wanted && wanted->kind == PROFD__FILE_WANTED__KIND__PROGRESS)
        show_progress(serving, wanted);
    else if (wanted && wanted->kind == PROFD__FILE_WANTED__KIND__LISTING)
        serving->wants_listing = true;
    else if (size > 0)
        answer(serving, wanted ? trace_folder_open(&serving->folder, wanted->path) : -EINVAL);
    return size > 0;
}

int import_folder_serve(const FolderImport *import, Link *link, Profd__Response **ret_started, Error *error)
{
    SCOPED(serving_release) Serving serving = {import, {.fd = import->folder_fd}, .signal_fd = -1};
    AUTO(response_free) Profd__Response *started = NULL;
    int r = import->follows ? catch_signals(&serving, error) : 0;
    for (int socket_fd = import->socket_fd; r == 0;) {
        struct pollfd ends[] = {{link->fd, POLLIN, 0}, {socket_fd, POLLIN, 0}, {serving.signal_fd, POLLIN, 0}};
        if (TEMP_FAILURE_RETRY(poll(ends, COUNT_OF(ends), serving.wants_listing ? LOOK_AGAIN_MS : -1)) < 0)
            return error_set(error, -errno, "cannot wait for profd: %m");
        if (ends[0].revents && started)
            break;
        if (ends[0].revents && (r = link_receive(link, &started, error)) == 0 && import->follows &&
            started->part_case == PROFD__RESPONSE__PART_STARTED)
            log_info("following %s: each chunk that LTTng archives is added to the recording %s; Ctrl-C ends it",
                     import->path, started->started->recording);
        if (ends[1].revents && !take_question(&serving))
            socket_fd = -1;
        if (ends[2].revents)
            stop_following(&serving);
        if (r == 0 && serving.wants_listing)
            r = answer_listing(&serving, error);
    }
    if (r == 0)
        *ret_started = TAKE(started);
    return r;
}
