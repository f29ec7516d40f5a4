/* The daemon's listening sockets, and the connections that are open. */
#pragma once

#include "server/socket/connection.h"
#include "server/socket/listener.h"

/* The user that a gateway's connections have. */
#define GATEWAY_UID ((uid_t)-1)

/* Set the first group of members, and zero the rest. */
typedef struct Clients {
    sd_event *loop;
    bool have_no_deadline;
    /* Answers the request, or begins an operation. The descriptors are closed afterwards. */
    void (*on_request)(void *context, Connection *connection, Profd__Request *request, const IntArray *fds);
    void (*on_left)(void *context, struct ucred peer);
    void *context;

    ConnectionHandler handler;
    Listener *listener, *passed_listener; /* either may be NULL */
    ARRAY(Connection *) connections;
} Clients;

/* Closes the connections, with a call of `on_left` for each, and the sockets. */
void clients_release(Clients *clients);

/* `passed_fd`, unless it is -1, stands in for the default socket. Any other `path` is served beside it. */
int clients_listen(Clients *clients, const char *path, int passed_fd, Error *error);

/* The connections stay open. */
void clients_stop_listening(Clients *clients);

/* Only while it listens. */
const char *clients_socket_path(const Clients *clients);

/* Takes over the end of a socket pair that profctl has passed to a private profd. */
int clients_add_private(Clients *clients, int fd, Error *error);

/* Takes over the daemon's end of a connection to the gateway `pid`. */
void clients_add_gateway(Clients *clients, int fd, pid_t pid);

/* The bytes of all answers that clients have yet to take. */
uint64_t clients_backlog(const Clients *clients);
