#include "server/socket/listener.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "base/io.h"
#include "base/text.h"
#include "server/socket/connection.h"

/* A worker that a killed profd was just starting holds its socket until the exec. */
#define LEFTOVER_TRIES 50
#define LEFTOVER_PAUSE_US 20000

struct Listener {
    int fd;
    int spare_fd; /* given up for a moment to turn a client away when there are no descriptors left */
    struct sockaddr_un address;
    bool is_bound;
    gid_t group;
    sd_event_source *io;
    ListenerAccept accept;
    void *context;
};

DEFINE_AUTO(Listener, listener_free);

static bool may_connect(const Listener *listener, int fd, struct ucred peer)
{
    if (peer.uid == 0 || peer.uid == geteuid() || peer.gid == listener->group)
        return true;
    AUTO(free) gid_t *groups = calloc(NGROUPS_MAX, sizeof *groups);
    socklen_t size = NGROUPS_MAX * sizeof *groups;
    if (!groups || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof *groups; i++)
        if (groups[i] == listener->group)
            return true;
    return false;
}

static int on_client(UNUSED sd_event_source *source, int listening, UNUSED uint32_t events, void *context)
{
    Listener *listener = context;
    int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
        fd_close(&listener->spare_fd);
        connection_refuse(accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC), PROFD__FAILURE__CODE__BUSY,
                          "profd is out of file descriptors; raise its limit on open files");
        listener->spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    }
    if (fd < 0)
        return 0;

    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && may_connect(listener, fd, peer))
        listener->accept(listener->context, fd, peer);
    else
        connection_refuse(fd, PROFD__FAILURE__CODE__DENIED, "permission denied; run as root, or join the group profd");
    return 0;
}

/* 0 if something listens there, or else the negative errno. The pid is the one that began to, or 0 if that is unknown.
 */
static int knock(const struct sockaddr_un *address, pid_t *ret_pid)
{
    SCOPED(fd_close) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 && errno != EAGAIN)
        return -errno;
    struct ucred peer;
    *ret_pid = getsockopt(probe, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 ? peer.pid : 0;
    return 0;
}

/* One that has ended and is not yet reaped does not count. */
static bool is_seen_running(pid_t pid)
{
    SCOPED(fd_close) int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    return fd >= 0 && poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 0;
}

static int clear_path(const struct sockaddr_un *address, Error *error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, -EEXIST, "%s exists and is not a socket; move it away, or choose another --socket",
                         path);
    pid_t pid = 0;
    int r = knock(address, &pid);
    for (int tries = 0; r == 0 && !is_seen_running(pid) && tries < LEFTOVER_TRIES; tries++) {
        usleep(LEFTOVER_PAUSE_US);
        r = knock(address, &pid);
    }
    if (r == 0)
        return error_set(error, -EADDRINUSE, "another profd is listening on %s; stop it, or choose another --socket",
                         path);
    if (r == -ECONNREFUSED)
        unlink(path);
    return 0;
}

static int bind_socket(Listener *listener)
{
    const char *path = listener->address.sun_path;
    AUTO(free) char *copy = strdup(path);
    /* The group has to get through, also under the unit's strict umask. */
    mode_t mask = umask(0022);
    int r = copy ? io_make_directory(dirname(copy), 0755) : -ENOMEM;
    umask(mask);
    if (r < 0)
        return r;
    listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->fd < 0)
        return -errno;

    umask(0117);
    r = bind(listener->fd, (const struct sockaddr *)&listener->address, sizeof listener->address) < 0 ? -errno : 0;
    umask(mask);
    if (r < 0)
        return r;
    listener->is_bound = true;
    if (listener->group != getegid() && lchown(path, (uid_t)-1, listener->group) < 0)
        return -errno;
    return listen(listener->fd, SOMAXCONN) < 0 ? -errno : 0;
}

static Listener *listener_new(ListenerAccept accept, void *context)
{
    Listener *listener = malloc(sizeof *listener);
    if (!listener)
        return NULL;
    const struct group *group = geteuid() == 0 ? getgrnam("profd") : NULL;
    *listener = (Listener){.fd = -1,
                           .spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC),
                           .group = group ? group->gr_gid : getegid(),
                           .accept = accept,
                           .context = context};
    return listener;
}

int listener_open(sd_event *loop, const char *path, ListenerAccept accept, void *context, Listener **ret, Error *error)
{
    AUTO(listener_free) Listener *listener = listener_new(accept, context);
    if (!listener)
        return error_memory(error);
    int r = io_socket_address(path, &listener->address);
    if (r < 0)
        return error_set(error, r, "the socket's path %s is longer than %zu bytes; choose a shorter --socket", path,
                         sizeof listener->address.sun_path - 1);
    r = clear_path(&listener->address, error);
    if (r < 0)
        return r;
    r = bind_socket(listener);
    if (r >= 0)
        r = sd_event_add_io(loop, &listener->io, listener->fd, EPOLLIN, on_client, listener);
    if (r < 0)
        return error_set(error, r, "cannot listen on %s: %m; run as root (with CAP_CHOWN), or choose another --socket",
                         path);
    *ret = TAKE(listener);
    return 0;
}

int listener_take_passed(int *ret_fd, Error *error)
{
    int count = sd_listen_fds(true), passed = SD_LISTEN_FDS_START;
    if (count == 0)
        return 0;
    if (count != 1 || sd_is_socket_unix(passed, SOCK_STREAM, true, NULL, 0) <= 0)
        return error_set(error, -EINVAL,
                         "profd has to be passed one listening Unix socket; give profd.socket one ListenStream with a "
                         "path, and no Accept");
    /* Its number is among those that are kept for starting workers. */
    int fd = fcntl(passed, F_DUPFD_CLOEXEC, passed + 1);
    if (fd < 0 || fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return error_set(error, -errno, "cannot take the socket that was passed: %m");
    fd_close(&passed);
    *ret_fd = fd;
    return 0;
}

int listener_adopt(sd_event *loop, int fd, ListenerAccept accept, void *context, Listener **ret, Error *error)
{
    AUTO(listener_free) Listener *listener = listener_new(accept, context);
    if (!listener)
        return error_memory(error);
    socklen_t size = sizeof listener->address - 1;
    listener->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    int r = listener->fd < 0 || getsockname(fd, (struct sockaddr *)&listener->address, &size) < 0
                ? -errno
                : sd_event_add_io(loop, &listener->io, listener->fd, EPOLLIN, on_client, listener);
    if (r < 0)
        return error_set(error, r, "cannot listen on the socket that was passed: %m");
    struct stat status;
    if (stat(listener->address.sun_path, &status) == 0)
        listener->group = status.st_gid;
    *ret = TAKE(listener);
    return 0;
}

/* A faulty line of the config may hold a secret. */
void listener_turn_away(int fd, const Error *reason)
{
    for (int i = 0, client; i < SOMAXCONN && (client = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;
         i++) {
        struct ucred peer;
        socklen_t size = sizeof peer;
        bool is_root = getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == 0;
        Error text, clean;
        error_format(&text, 0, "profd cannot run: %s", is_root ? reason->message : "see journalctl -u profd");
        text_clean(text.message, clean.message, sizeof clean.message);
        connection_refuse(client, PROFD__FAILURE__CODE__FAILED, clean.message);
    }
}

const char *listener_path(const Listener *listener)
{
    return listener->address.sun_path;
}

void listener_free(Listener *listener)
{
    if (!listener)
        return;
    if (listener->is_bound)
        unlink(listener->address.sun_path);
    sd_event_source_disable_unref(listener->io);
    fd_close(&listener->fd);
    fd_close(&listener->spare_fd);
    free(listener);
}
