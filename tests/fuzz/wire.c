/* The target for the socket: whatever a client sends, it gets whole frames back, and its connection ends. */
#include <sys/socket.h>

#include "base/io.h"
#include "base/proto.h"
#include "schema/wire.h"
#include "server/socket/connection.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/targets.h"

typedef struct Server {
    ConnectionHandler handler;
    size_t requests;
    bool is_closed;
} Server;

static void handle(ConnectionHandler *handler, Connection *connection, Profd__Request *request,
                   UNUSED const IntArray *fds)
{
    CONTAINER_OF(handler, Server, handler)->requests++;
    if (request->command_case == PROFD__REQUEST__COMMAND_REMOVE)
        connection_fail(connection, PROFD__FAILURE__CODE__INVALID, request->remove->name);
    else
        connection_finish_with_file(connection, file_of(cursor_over("data", 4)), 4, &(Profd__Done)PROFD__DONE__INIT);
}

static void closed(ConnectionHandler *handler, UNUSED Connection *connection)
{
    CONTAINER_OF(handler, Server, handler)->is_closed = true;
}

/* Those that end a request. */
static size_t count_answers(Cursor frames)
{
    size_t count = 0;
    while (cursor_has_more(&frames)) {
        Cursor header = cursor_take(&frames, WIRE_HEADER_BYTES);
        Cursor body = cursor_take(&frames, frames.failed ? 0 : wire_message_size(header.at));
        REQUIRE(!frames.failed);
        AUTO(proto_free) Profd__Response *response = profd__response__unpack(NULL, size_of(body), body.at);
        REQUIRE(response);
        count += response->part_case != PROFD__RESPONSE__PART_DATA;
    }
    return count;
}

/* The first byte says in what pieces the rest is sent. */
bool fuzz_wire(Cursor input, UNUSED const char *variant)
{
    SCOPED(sd_event_unrefp) sd_event *loop = NULL;
    SCOPED(buffer_release) Buffer answers = {0};
    Server server = {.handler = {handle, closed}};
    int ends[2];
    REQUIRE(sd_event_new(&loop) >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    SCOPED(fd_close) int client_fd = ends[0];
    REQUIRE(connection_new(loop, ends[1], (struct ucred){0}, true, &server.handler));

    for (size_t piece = 1 + cursor_fixed(&input, 1); !server.is_closed;) {
        bool is_sending = cursor_has_more(&input);
        ssize_t sent = is_sending ? io_send(client_fd, input.at, MINIMUM(piece, size_of(input)), NULL) : 0;
        cursor_take(&input, (size_t)MAXIMUM(sent, 0));
        if (!is_sending)
            shutdown(client_fd, SHUT_WR);
        REQUIRE(sd_event_run(loop, 0) > 0);
        io_read_all(client_fd, GIB, &answers);
    }
    size_t count = count_answers(bytes_in(&answers));
    REQUIRE(count == server.requests || count == server.requests + 1);
    return server.requests && count == server.requests;
}
