#include "server/socket/clients.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/log.h"

/* Root may always have a few more, so that the group cannot lock it out. */
#define MAX_CLIENTS 256
#define MAX_ROOT_CLIENTS 272

static void on_request(ConnectionHandler *handler, Connection *connection, Profd__Request *request, const IntArray *fds)
{
    Clients *clients = CONTAINER_OF(handler, Clients, handler);
    clients->on_request(clients->context, connection, request, fds);
}

static void on_closed(ConnectionHandler *handler, Connection *connection)
{
    Clients *clients = CONTAINER_OF(handler, Clients, handler);
    ARRAY_REMOVE(&clients->connections, connection);
    clients->on_left(clients->context, connection_peer(connection));
}

static void add_client(void *context, int fd, struct ucred peer)
{
    Clients *clients = context;
    size_t count = clients->connections.count;
    size_t limit = peer.uid == 0 ? MAX_ROOT_CLIENTS : MAX_CLIENTS;
    if (count >= limit || ARRAY_RESERVE(&clients->connections, count + 1) < 0) {
        log_debug("refused pid %d, since %zu clients are connected", peer.pid, count);
        return connection_refuse(fd, PROFD__FAILURE__CODE__BUSY, "profd has too many clients; try again shortly");
    }

    clients->handler = (ConnectionHandler){on_request, on_closed};
    Connection *connection = connection_new(clients->loop, fd, peer, clients->have_no_deadline, &clients->handler);
    if (!connection)
        return;
    clients->connections.items[count] = connection;
    clients->connections.count++;
}

void clients_add_gateway(Clients *clients, int fd, pid_t pid)
{
    add_client(clients, fd, (struct ucred){pid, GATEWAY_UID, (gid_t)-1});
}

int clients_add_private(Clients *clients, int fd, Error *error)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return error_set(error, -errno, "--private-fd: %m; this flag is for profctl");
    add_client(clients, fd, peer);
    return clients->connections.count ? 0 : error_memory(error);
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

int clients_listen(Clients *clients, const char *path, int passed_fd, Error *error)
{
    if (passed_fd >= 0) {
        int r = listener_adopt(clients->loop, passed_fd, add_client, clients, &clients->passed_listener, error);
        if (r < 0)
            return r;
        if (string_equal(path, PROFD_DEFAULT_SOCKET) || is_same_file(path, listener_path(clients->passed_listener)))
            return 0;
    }
    return listener_open(clients->loop, path, add_client, clients, &clients->listener, error);
}

void clients_stop_listening(Clients *clients)
{
    listener_free(TAKE(clients->listener));
    listener_free(TAKE(clients->passed_listener));
}

const char *clients_socket_path(const Clients *clients)
{
    assert(clients->listener || clients->passed_listener);
    return listener_path(clients->listener ?: clients->passed_listener);
}

uint64_t clients_backlog(const Clients *clients)
{
    uint64_t bytes = 0;
    ARRAY_EACH(connection, &clients->connections)
        bytes += connection_backlog(*connection);
    return bytes;
}

void clients_release(Clients *clients)
{
    while (clients->connections.count)
        connection_free(clients->connections.items[0]);
    array_release(&clients->connections);
    clients_stop_listening(clients);
}
