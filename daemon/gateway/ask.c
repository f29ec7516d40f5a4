#include "gateway/ask.h"

#include <poll.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/proto.h"
#include "gateway/control.h"

void answer_release(Answer *answer)
{
    buffer_release(&answer->data);
    profd__done__free_unpacked(TAKE(answer->done), NULL);
}

/* 1 once `fd` has the events, and 0 at `until_ns`. */
static int await(Deadline deadline, int fd, short events, uint64_t until_ns, Error *error)
{
    for (uint64_t now_ns; (now_ns = clock_monotonic_ns()) < until_ns;) {
        if (now_ns >= deadline.time_ns)
            return error_set(error, -ETIMEDOUT, "the answer took too long; ask for less time or fewer labels");
        struct pollfd watched[] = {{fd, events, 0}, {deadline.client_fd, POLLRDHUP, 0}};
        poll(watched, COUNT_OF(watched), (int)((MINIMUM(until_ns, deadline.time_ns) - now_ns) / NS_PER_MS + 1));
        if (watched[1].revents)
            return error_set(error, -ECANCELED, "the client has gone");
        if (watched[0].revents)
            return 1;
    }
    return 0;
}

int deadline_sleep(Deadline deadline, uint64_t until_ns, Error *error)
{
    return await(deadline, -1, 0, until_ns, error);
}

/* A daemon that turns a client away leaves its reason, which the next read finds. */
static int send_request(int fd, const Profd__Request *request, Deadline deadline, Error *error)
{
    size_t size = wire_frame_size(&request->base);
    if (size > WIRE_HEADER_BYTES + WIRE_MAX_REQUEST_BYTES)
        return error_set(error, -EINVAL, "the selectors and names are longer than %d bytes", WIRE_MAX_REQUEST_BYTES);
    AUTO(free) uint8_t *frame = malloc(size);
    if (!frame)
        return error_memory(error);
    wire_frame_write(&request->base, frame);
    for (ssize_t done = 0, sent = 0; (size_t)done < size && (sent >= 0 || sent == -EAGAIN); done += MAXIMUM(sent, 0)) {
        int r = await(deadline, fd, POLLOUT, UINT64_MAX, error);
        if (r < 0)
            return r;
        sent = io_send(fd, frame + done, size - (size_t)done, NULL);
    }
    return 0;
}

static int receive_bytes(int fd, size_t size, Deadline deadline, Buffer *into, Error *error)
{
    buffer_clear(into);
    uint8_t *bytes = buffer_extend(into, size);
    if (!bytes)
        return error_memory(error);
    for (ssize_t got; size > 0; bytes += MAXIMUM(got, 0), size -= (size_t)MAXIMUM(got, 0)) {
        int r = await(deadline, fd, POLLIN, UINT64_MAX, error);
        if (r < 0)
            return r;
        if ((got = io_receive(fd, bytes, size, NULL)) <= 0 && got != -EAGAIN)
            return error_set(error, -ECONNRESET, "profd is stopping; try again when it is back");
    }
    return 0;
}

static int errno_for(Profd__Failure__Code code)
{
    if (code == PROFD__FAILURE__CODE__INVALID)
        return -EINVAL;
    return code == PROFD__FAILURE__CODE__BUSY ? -EBUSY : -EIO;
}

static int take_response(Profd__Response *response, Answer *answer, Error *error)
{
    if (!response)
        return error_memory(error);
    if (response->part_case == PROFD__RESPONSE__PART_FAILURE) {
        const Profd__Failure *failure = response->failure;
        return error_set(error, failure->lacks_data ? -ENODATA : errno_for(failure->code), "%s", failure->message);
    }
    if (response->part_case == PROFD__RESPONSE__PART_DONE)
        answer->done = TAKE(response->done);
    if (response->part_case != PROFD__RESPONSE__PART_DATA)
        return 0;
    if (answer->data.size + response->data.len > ANSWER_MOST_BYTES)
        return error_set(error, -EFBIG, "the answer is larger than %s; ask for less, set a limit, or use profctl",
                         text_from_bytes(ANSWER_MOST_BYTES).text);
    buffer_append(&answer->data, response->data.data, response->data.len);
    return answer->data.failed ? error_memory(error) : 0;
}

int ask_request(const Profd__Request *request, Deadline deadline, Answer *answer, Error *error)
{
    SCOPED(buffer_release) Buffer frame = {0};
    SCOPED(fd_close) int fd = control_connect();
    int r = fd < 0 ? error_set(error, fd, "profd is out of descriptors; try again shortly")
                   : send_request(fd, request, deadline, error);
    while (r == 0 && !answer->done) {
        r = receive_bytes(fd, WIRE_HEADER_BYTES, deadline, &frame, error);
        if (r < 0)
            return r;
        r = receive_bytes(fd, MINIMUM(wire_message_size(frame.bytes), WIRE_MAX_RESPONSE_BYTES), deadline, &frame,
                          error);
        if (r < 0)
            return r;
        AUTO(proto_free) Profd__Response *response = profd__response__unpack(NULL, frame.size, frame.bytes);
        r = take_response(response, answer, error);
    }
    return r;
}

int ask(const ProtobufCMessage *command, Deadline deadline, Answer *answer, Error *error)
{
    Profd__Request request = PROFD__REQUEST__INIT;
    const ProtobufCMessageDescriptor *all = &profd__request__descriptor;
    for (const ProtobufCFieldDescriptor *field = all->fields; field < all->fields + all->n_fields; field++)
        if (field->descriptor == command->descriptor) {
            request.command_case = field->id;
            memcpy((char *)&request + field->offset, &command, sizeof command);
        }
    return ask_request(&request, deadline, answer, error);
}
