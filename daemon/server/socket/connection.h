/* One client on the socket: its frames in and out, one request at a time. Nothing here ever waits for the client. */
#pragma once

#include <sys/socket.h>
#include <systemd/sd-event.h>

#include "base/array.h"
#include "base/error.h"
#include "schema/wire.h"

typedef struct Connection Connection;

/* A request that is answered later. */
typedef struct Operation {
    Connection *connection; /* NULL once the client is gone */
    /* The client sent Stop, closed its sending side, or is gone. May be NULL, and may be called more than once. */
    void (*interrupt)(struct Operation *operation);
} Operation;

typedef struct ConnectionHandler {
    /* Answers the request, or begins an operation. The descriptors came with it, and are closed afterwards. */
    void (*handle)(struct ConnectionHandler *handler, Connection *connection, Profd__Request *request,
                   const IntArray *fds);
    /* Just before the connection is freed. */
    void (*closed)(struct ConnectionHandler *handler, Connection *connection);
} ConnectionHandler;

/* Takes over `fd`. With `has_no_deadline` the client may take any time. NULL if out of memory. */
Connection *connection_new(sd_event *loop, int fd, struct ucred peer, bool has_no_deadline, ConnectionHandler *handler);
void connection_free(Connection *connection);

struct ucred connection_peer(const Connection *connection);

/* The bytes of an answer that the client has yet to take. */
uint64_t connection_backlog(const Connection *connection);

void connection_begin(Connection *connection, Operation *operation);

/* These take NULL for a client that is gone. All but the first end the request, and any operation's tie to it. */
void connection_send_started(Connection *connection, Profd__Started *started);
void connection_fail(Connection *connection, Profd__Failure__Code code, const char *message);
void connection_fail_for_want_of_data(Connection *connection, const char *message);
void connection_finish(Connection *connection, Profd__Done *done);

/* Sends the first `size` bytes of a file, which it takes over, and then `done`. */
void connection_finish_with_file(Connection *connection, int fd, uint64_t size, Profd__Done *done);

/* Tells a client that will not be served why, without waiting, and closes `fd`. */
void connection_refuse(int fd, Profd__Failure__Code code, const char *message);
