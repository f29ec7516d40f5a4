#include "gateway/control.h"

#include <poll.h>

#include "base/io.h"
#include "base/proto.h"

#define HEARTBEAT_INTERVAL_MS 5000

static int send_message(const Profd__GatewayMessage *message)
{
    SCOPED(buffer_release) Buffer bytes = {0};
    proto_append(&bytes, &message->base);
    return bytes.failed || io_send(CONTROL_FD, bytes.bytes, bytes.size, NULL) < 0 ? -EIO : 0;
}

#define SEND(KIND, member, value)                                                                                      \
    send_message(&(Profd__GatewayMessage){PROTOBUF_C_MESSAGE_INIT(&profd__gateway_message__descriptor),                \
                                          PROFD__GATEWAY_MESSAGE__KIND_##KIND,                                         \
                                          {.member = (value)}})

void control_ready(const char *address)
{
    SEND(READY, ready, (char *)address);
}

void control_fail(const Error *error)
{
    SEND(FAILURE, failure, (char *)error->message);
}

void control_report(Profd__PushReport *report)
{
    SEND(REPORT, report, report);
}

/* One connection is as good as another, so it does not matter which thread gets which answer. */
int control_connect(void)
{
    SCOPED(fds_release) IntArray fds = {0};
    char byte;
    if (SEND(CONNECT, connect, true) < 0 || io_receive(CONTROL_FD, &byte, 1, &fds) <= 0 || !fds.count)
        return -EBUSY;
    return fds.items[--fds.count];
}

void control_heartbeat(void)
{
    SEND(HEARTBEAT, heartbeat, true);
}

bool control_await_heartbeat(void)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){CONTROL_FD, POLLRDHUP, 0}, 1, HEARTBEAT_INTERVAL_MS)) == 0;
}
