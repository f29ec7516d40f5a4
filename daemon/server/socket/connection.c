#include "server/socket/connection.h"

#include "base/clock.h"
#include "base/io.h"

#define DATA_FRAME_BYTES (128 * KIB)

/* A client that neither sends the next request nor takes its answer is dropped after this long. */
#define TIMEOUT_US (60 * 1000 * 1000)

struct Connection {
    int fd;
    struct ucred peer;
    ConnectionHandler *handler;
    sd_event_source *io, *timer;

    Buffer in; /* the frame being read, and nothing of the next, so that descriptors go with the right one */
    IntArray fds;
    Profd__Request *next; /* read, and waiting for the answer to the one before */
    bool is_input_over;

    bool is_busy;
    Operation *operation;
    Buffer out, last_frame;
    size_t out_sent;
    int file_fd; /* its bytes go out before last_frame */
    uint64_t file_sent, file_size;
};

static void append_frame(Buffer *out, const Profd__Response *response)
{
    uint8_t *frame = buffer_extend(out, wire_frame_size(&response->base));
    if (frame)
        wire_frame_write(&response->base, frame);
}

static Profd__Failure failure_of(Profd__Failure__Code code)
{
    Profd__Failure failure = PROFD__FAILURE__INIT;
    failure.code = code;
    return failure;
}

static void append_failure(Buffer *out, Profd__Failure failure, const char *message)
{
    Error clean;
    text_clean(message, clean.message, sizeof clean.message);
    failure.message = clean.message;
    Profd__Response response = PROFD__RESPONSE__INIT;
    response.part_case = PROFD__RESPONSE__PART_FAILURE;
    response.failure = &failure;
    append_frame(out, &response);
}

static bool has_output(const Connection *connection)
{
    return connection->out.size || connection->last_frame.size || connection->out.failed ||
           connection->last_frame.failed;
}

static void rearm(Connection *connection)
{
    bool wants_input = !connection->is_input_over && !connection->next;
    sd_event_source_set_io_events(connection->io,
                                  (wants_input ? EPOLLIN : 0) | (has_output(connection) ? EPOLLOUT : 0));
    if (connection->timer)
        sd_event_source_set_enabled(connection->timer, connection->is_busy ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

static void extend_timeout(Connection *connection)
{
    if (connection->timer)
        sd_event_source_set_time_relative(connection->timer, TIMEOUT_US);
}

static void end_request(Connection *connection)
{
    if (connection->operation)
        TAKE(connection->operation)->connection = NULL;
    connection->is_busy = false;
    extend_timeout(connection);
    rearm(connection);
}

void connection_begin(Connection *connection, Operation *operation)
{
    connection->operation = operation;
    operation->connection = connection;
}

void connection_send_started(Connection *connection, Profd__Started *started)
{
    if (!connection)
        return;
    Profd__Response response = PROFD__RESPONSE__INIT;
    response.part_case = PROFD__RESPONSE__PART_STARTED;
    response.started = started;
    append_frame(&connection->out, &response);
    rearm(connection);
}

void connection_fail(Connection *connection, Profd__Failure__Code code, const char *message)
{
    if (!connection)
        return;
    append_failure(&connection->last_frame, failure_of(code), message);
    end_request(connection);
}

void connection_finish(Connection *connection, Profd__Done *done)
{
    connection_finish_with_file(connection, -1, 0, done);
}

void connection_finish_with_file(Connection *connection, int fd, uint64_t size, Profd__Done *done)
{
    if (!connection)
        return fd_close(&fd);
    Profd__Response response = PROFD__RESPONSE__INIT;
    response.part_case = PROFD__RESPONSE__PART_DONE;
    response.done = done;
    append_frame(&connection->last_frame, &response);
    connection->file_fd = fd;
    connection->file_sent = 0;
    connection->file_size = size;
    end_request(connection);
}

/* Puts the next frame of the answer into `out`. */
static int refill(Connection *connection)
{
    size_t size = MINIMUM(connection->file_size - connection->file_sent, DATA_FRAME_BYTES);
    if (size == 0) {
        fd_close(&connection->file_fd);
        buffer_release(&connection->out);
        connection->out = EXCHANGE(connection->last_frame, (Buffer){0});
        return 0;
    }
    uint8_t bytes[DATA_FRAME_BYTES];
    if (pread(connection->file_fd, bytes, size, (off_t)connection->file_sent) != (ssize_t)size)
        return -EIO;
    connection->file_sent += size;
    Profd__Response response = PROFD__RESPONSE__INIT;
    response.part_case = PROFD__RESPONSE__PART_DATA;
    response.data = (ProtobufCBinaryData){size, bytes};
    append_frame(&connection->out, &response);
    return 0;
}

/* One frame at a time, so that a large answer does not hold up the loop. */
static int write_some(Connection *connection)
{
    if ((!connection->out.size && refill(connection) < 0) || connection->out.failed)
        return -EIO;
    ssize_t sent = io_send(connection->fd, connection->out.bytes + connection->out_sent,
                           connection->out.size - connection->out_sent, NULL);
    if (sent < 0)
        return sent == -EAGAIN ? 0 : (int)sent;
    connection->out_sent += (size_t)sent;
    if (connection->out_sent == connection->out.size)
        buffer_truncate(&connection->out, connection->out_sent = 0);
    extend_timeout(connection);
    return 0;
}

static void interrupt(Connection *connection)
{
    if (connection->operation && connection->operation->interrupt)
        connection->operation->interrupt(connection->operation);
}

/* Nothing more is read. `fault`, if any, is reported unless an answer is under way. */
static void end_input(Connection *connection, const char *fault)
{
    connection->is_input_over = true;
    if (fault && !connection->is_busy && !has_output(connection))
        connection_fail(connection, PROFD__FAILURE__CODE__INVALID, fault);
    interrupt(connection);
}

static void take_frame(Connection *connection)
{
    connection->next =
        profd__request__unpack(NULL, connection->in.size - WIRE_HEADER_BYTES, connection->in.bytes + WIRE_HEADER_BYTES);
    buffer_release(&connection->in);
    if (!connection->next)
        end_input(connection, "malformed request: the frame is not a profd.Request message; see docs/protocol.md");
    else if (connection->next->command_case == PROFD__REQUEST__COMMAND_STOP) {
        profd__request__free_unpacked(TAKE(connection->next), NULL);
        fds_release(&connection->fds);
        interrupt(connection);
    }
}

static size_t bytes_missing(const Buffer *in)
{
    return WIRE_HEADER_BYTES + (in->size < WIRE_HEADER_BYTES ? 0 : (size_t)wire_message_size(in->bytes)) - in->size;
}

static int read_some(Connection *connection)
{
    Buffer *in = &connection->in;
    size_t had = in->size, wanted = bytes_missing(in);
    void *room = buffer_extend(in, wanted);
    ssize_t size = room ? io_receive(connection->fd, room, wanted, &connection->fds) : -ENOMEM;
    buffer_truncate(in, had + (size_t)MAXIMUM(size, 0));
    if (size < 0)
        return size == -EAGAIN ? 0 : (int)size;

    if (size == 0)
        end_input(connection, had ? "malformed request: the connection ended inside a frame; send all of it" : NULL);
    else if (connection->fds.count > IO_MAX_FDS)
        end_input(connection, "malformed request: it carries more than 16 descriptors");
    else if (in->size >= WIRE_HEADER_BYTES && wire_message_size(in->bytes) > WIRE_MAX_REQUEST_BYTES)
        end_input(connection, "malformed request: its length is over the limit of 65536 bytes. A frame is a 4-byte "
                              "big-endian length and a protobuf message; see docs/protocol.md");
    else if (bytes_missing(in) == 0)
        take_frame(connection);
    return 0;
}

static void dispatch(Connection *connection)
{
    Profd__Request *request = TAKE(connection->next);
    connection->is_busy = true;
    connection->handler->handle(connection->handler, connection, request, &connection->fds);
    profd__request__free_unpacked(request, NULL);
    fds_release(&connection->fds);
}

static int on_io(UNUSED sd_event_source *source, UNUSED int fd, uint32_t events, void *context)
{
    Connection *connection = context;
    int r = events & (EPOLLHUP | EPOLLERR) ? -ECONNRESET : 0;
    if (r == 0 && events & EPOLLIN && !connection->next && !connection->is_input_over)
        r = read_some(connection);
    if (r == 0 && connection->next && !connection->is_busy && !has_output(connection))
        dispatch(connection);
    if (r == 0 && has_output(connection))
        r = write_some(connection);
    if (r == 0 && connection->next && !connection->is_busy && !has_output(connection))
        dispatch(connection);

    if (r < 0 || (connection->is_input_over && !connection->is_busy && !has_output(connection)))
        connection_free(connection);
    else
        rearm(connection);
    return 0;
}

static int on_timeout(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    connection_free(context);
    return 0;
}

Connection *connection_new(sd_event *loop, int fd, struct ucred peer, bool has_no_deadline, ConnectionHandler *handler)
{
    Connection *connection = malloc(sizeof *connection);
    if (!connection) {
        fd_close(&fd);
        return NULL;
    }
    *connection = (Connection){.fd = fd, .peer = peer, .file_fd = -1};
    if (sd_event_add_io(loop, &connection->io, fd, EPOLLIN, on_io, connection) < 0 ||
        (!has_no_deadline && sd_event_add_time_relative(loop, &connection->timer, CLOCK_MONOTONIC, TIMEOUT_US, 0,
                                                        on_timeout, connection) < 0)) {
        connection_free(connection);
        return NULL;
    }
    connection->handler = handler;
    return connection;
}

void connection_free(Connection *connection)
{
    /* A recording's last word, when profd is stopping. */
    if (has_output(connection))
        write_some(connection);
    if (connection->operation)
        connection->operation->connection = NULL;
    interrupt(connection);
    if (connection->handler)
        connection->handler->closed(connection->handler, connection);

    sd_event_source_disable_unref(connection->io);
    sd_event_source_disable_unref(connection->timer);
    profd__request__free_unpacked(connection->next, NULL);
    fds_release(&connection->fds);
    buffer_release(&connection->in);
    buffer_release(&connection->out);
    buffer_release(&connection->last_frame);
    fd_close(&connection->file_fd);
    fd_close(&connection->fd);
    free(connection);
}

struct ucred connection_peer(const Connection *connection)
{
    return connection->peer;
}

uint64_t connection_backlog(const Connection *connection)
{
    return connection->file_fd < 0 ? 0 : connection->file_size;
}

void connection_refuse(int fd, Profd__Failure__Code code, const char *message)
{
    SCOPED(buffer_release) Buffer out = {0};
    append_failure(&out, failure_of(code), message);
    io_send(fd, out.bytes, out.size, NULL);
    fd_close(&fd);
}

void connection_fail_for_want_of_data(Connection *connection, const char *message)
{
    if (!connection)
        return;
    Profd__Failure failure = failure_of(PROFD__FAILURE__CODE__FAILED);
    failure.lacks_data = true;
    append_failure(&connection->last_frame, failure, message);
    end_request(connection);
}
