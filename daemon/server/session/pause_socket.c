#include "server/session/pause_socket.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/clock.h"

#define CHANGE_INTERVAL_NS (10 * NS_PER_MS)

/* More than a socket holds, so that a program that never stops sending cannot keep the loop here. */
#define MAX_MESSAGES_AT_ONCE 4096

/* A sender reads the clock just before it sends. An older time is from a stalled one, or from another time namespace.
 */
#define LATEST_ARRIVAL_NS (5 * NS_PER_S)

/* As in client/profd.h. */
typedef struct Message {
    uint64_t kind, time_ns;
} Message;

#define KIND_PAUSE 1
#define KIND_RESUME 2

void pause_socket_read(PauseSocket *control)
{
    uint64_t earliest_ns = control->read_ns - MINIMUM(control->read_ns, (uint64_t)LATEST_ARRIVAL_NS);
    control->read_ns = clock_monotonic_ns();
    Message message;
    for (int i = 0; i < MAX_MESSAGES_AT_ONCE; i++) {
        ssize_t size = recv(control->fd, &message, sizeof message, MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN))
            sd_event_source_set_enabled(control->readable, SD_EVENT_OFF);
        if (size <= 0)
            return;
        if (size != sizeof message || (message.kind != KIND_PAUSE && message.kind != KIND_RESUME))
            continue;
        uint64_t now_ns = clock_monotonic_ns();
        bool is_timely = message.time_ns > earliest_ns && message.time_ns <= now_ns;
        control->is_past_limit |=
            pauses_set(control->pauses, message.kind == KIND_PAUSE, is_timely ? message.time_ns : now_ns) < 0;
        sd_event_source_set_time(control->changed, (control->told_ns + CHANGE_INTERVAL_NS) / NS_PER_US);
        sd_event_source_set_enabled(control->changed, SD_EVENT_ONESHOT);
    }
}

static int on_readable(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context)
{
    pause_socket_read(context);
    return 0;
}

static int on_changed(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    PauseSocket *control = context;
    control->told_ns = clock_monotonic_ns();
    control->on_change(control->context);
    return 0;
}

int pause_socket_open(sd_event *loop, int fd, Pauses *pauses, void (*on_change)(void *context), void *context,
                      PauseSocket **ret, Error *error)
{
    int type = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) < 0 || type != SOCK_SEQPACKET)
        return error_set(error, -EINVAL, "the last descriptor is no packet socket; send one, or clear has_control");
    PauseSocket *control = malloc(sizeof *control);
    if (!control)
        return error_memory(error);
    *control = (PauseSocket){fcntl(fd, F_DUPFD_CLOEXEC, 0), pauses, clock_monotonic_ns(), .on_change = on_change,
                             .context = context};
    if (control->fd < 0 || sd_event_add_io(loop, &control->readable, control->fd, EPOLLIN, on_readable, control) < 0 ||
        sd_event_add_time(loop, &control->changed, CLOCK_MONOTONIC, UINT64_MAX, 1, on_changed, control) < 0) {
        pause_socket_free(control);
        return error_memory(error);
    }
    *ret = control;
    return 0;
}

void pause_socket_free(PauseSocket *control)
{
    if (!control)
        return;
    sd_event_source_disable_unref(control->readable);
    sd_event_source_disable_unref(control->changed);
    fd_close(&control->fd);
    free(control);
}
