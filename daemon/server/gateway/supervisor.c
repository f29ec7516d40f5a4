#include "server/gateway/supervisor.h"

#include <assert.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/proto.h"
#include "jobs/spawn.h"
#include "schema/wire.h"

#define FIRST_DELAY_NS (250 * NS_PER_MS)
#define LONGEST_DELAY_NS NS_PER_MINUTE
#define START_TIMEOUT_NS NS_PER_MINUTE
#define HEARTBEAT_TIMEOUT_NS (15 * NS_PER_S)
#define EXIT_TIMEOUT_NS (2 * NS_PER_S)
#define LAST_MESSAGES 1000

#define NOT_STARTED "the gateway did not start; run profd-gateway to see whether it lacks a library"

static void set_timer(Supervisor *supervisor, int64_t delay_ns)
{
    sd_event_source_set_time_relative(supervisor->timer, (uint64_t)(delay_ns / NS_PER_US));
    sd_event_source_set_enabled(supervisor->timer, SD_EVENT_ONESHOT);
}

/* This may free the supervisor. */
static void tell_owner(const Supervisor *supervisor)
{
    if (supervisor->options.changed)
        supervisor->options.changed(supervisor->options.context);
}

static void become_ready(Supervisor *supervisor, const char *address)
{
    supervisor->state = GATEWAY_READY;
    supervisor->has_been_ready = true;
    supervisor->failure.message[0] = '\0';
    Endpoint endpoint;
    if (endpoint_parse(address, &endpoint, &(Error){""}) == 0)
        supervisor->address = endpoint_format(&endpoint);
    set_timer(supervisor, HEARTBEAT_TIMEOUT_NS);
}

static void hand_connection(Supervisor *supervisor)
{
    int pair[2] = {-1, -1};
    bool is_made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) == 0;
    io_send(supervisor->control_fd, "", 1, &(IntArray){.items = &pair[1], .count = is_made});
    fd_close(&pair[1]);
    if (is_made)
        supervisor->options.accept(supervisor->options.context, pair[0], supervisor->pid);
}

/* 1 if there was one, 0 if there is none yet, and -EPIPE at the end. With `is_last` it makes no connection. */
static int take_message(Supervisor *supervisor, bool is_last)
{
    static uint8_t bytes[WIRE_MAX_REQUEST_BYTES];
    ssize_t size = io_receive(supervisor->control_fd, bytes, sizeof bytes, NULL);
    if (size <= 0)
        return size == -EAGAIN ? 0 : -EPIPE;
    AUTO(proto_free) Profd__GatewayMessage *message = profd__gateway_message__unpack(NULL, (size_t)size, bytes);
    switch (message ? message->kind_case : PROFD__GATEWAY_MESSAGE__KIND__NOT_SET) {
    case PROFD__GATEWAY_MESSAGE__KIND_READY:
        if (supervisor->state == GATEWAY_STARTING && !is_last)
            become_ready(supervisor, message->ready);
        break;
    case PROFD__GATEWAY_MESSAGE__KIND_HEARTBEAT:
        if (supervisor->state == GATEWAY_READY)
            set_timer(supervisor, HEARTBEAT_TIMEOUT_NS);
        break;
    case PROFD__GATEWAY_MESSAGE__KIND_FAILURE:
        text_clean(message->failure, supervisor->failure.message, sizeof supervisor->failure.message / 2);
        break;
    case PROFD__GATEWAY_MESSAGE__KIND_CONNECT:
        if (!is_last)
            hand_connection(supervisor);
        break;
    case PROFD__GATEWAY_MESSAGE__KIND_REPORT:
        if (supervisor->options.progress)
            push_progress_add(supervisor->options.progress, message->report);
        break;
    default:
        break;
    }
    return 1;
}

static void close_control(Supervisor *supervisor)
{
    for (int i = 0; i < LAST_MESSAGES && supervisor->control_fd >= 0 && take_message(supervisor, true) > 0; i++)
        ;
    supervisor->control = sd_event_source_disable_unref(supervisor->control);
    fd_close(&supervisor->control_fd);
}

static int on_control(sd_event_source *source, UNUSED int fd, UNUSED uint32_t events, void *context)
{
    Supervisor *supervisor = context;
    GatewayState before = supervisor->state;
    if (take_message(supervisor, false) < 0)
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
    if (supervisor->state != before)
        tell_owner(supervisor);
    return 0;
}

static void plan_restart(Supervisor *supervisor)
{
    bool has_lasted = clock_monotonic_ns() > supervisor->started_ns + LONGEST_DELAY_NS;
    supervisor->delay_ns =
        has_lasted ? FIRST_DELAY_NS : MINIMUM(MAXIMUM(2 * supervisor->delay_ns, FIRST_DELAY_NS), LONGEST_DELAY_NS);
    log_warning("%s; starting it again in %s", supervisor->failure.message, duration_format(supervisor->delay_ns).text);
    set_timer(supervisor, supervisor->delay_ns);
}

static void kill_gateway(Supervisor *supervisor)
{
    assert(supervisor->state == GATEWAY_STARTING || supervisor->state == GATEWAY_READY);
    sd_event_source_send_child_signal(supervisor->child, SIGKILL, NULL, 0);
    supervisor->state = GATEWAY_ENDING;
    supervisor->pid = 0;
    set_timer(supervisor, EXIT_TIMEOUT_NS);
}

/* The loop goes on watching a gateway that has not exited yet, only to reap it. */
static void disown_child(Supervisor *supervisor)
{
    if (!supervisor->child)
        return;
    sd_event_source_set_userdata(supervisor->child, NULL);
    sd_event_source_set_floating(supervisor->child, true);
    supervisor->child = sd_event_source_unref(supervisor->child);
}

static void become_ended(Supervisor *supervisor)
{
    supervisor->state = GATEWAY_ENDED;
    supervisor->pid = 0;
    sd_event_source_set_enabled(supervisor->timer, SD_EVENT_OFF);
    if (supervisor->options.restarts && supervisor->has_been_ready && !supervisor->is_suspended)
        plan_restart(supervisor);
    tell_owner(supervisor);
}

static void explain_exit(const siginfo_t *info, Error *failure)
{
    if (failure->message[0])
        error_format(failure, 0, "the gateway ended: %s", failure->message);
    else if (info->si_code == CLD_EXITED)
        error_format(failure, 0, "the gateway ended with status %d", info->si_status);
    else
        error_format(failure, 0, "the gateway died of SIG%s", sigabbrev_np(info->si_status) ?: "RT");
}

static int on_exit_of(sd_event_source *source, const siginfo_t *info, void *context)
{
    Supervisor *supervisor = context;
    if (!supervisor)
        return sd_event_source_set_floating(source, false);

    close_control(supervisor);
    if (supervisor->state != GATEWAY_ENDING)
        explain_exit(info, &supervisor->failure);
    supervisor->child = sd_event_source_unref(supervisor->child);
    become_ended(supervisor);
    return 0;
}

/* A later one listens on the port that the first was given, and pushes on from where that had come to. */
static int write_setup(const Supervisor *supervisor)
{
    SCOPED(buffer_release) Buffer bytes = {0};
    Profd__GatewaySetup latest = PROFD__GATEWAY_SETUP__INIT;
    latest.uid = supervisor->options.user.uid;
    latest.gid = supervisor->options.user.gid;
    latest.has_listener = supervisor->options.listener != NULL;
    latest.address = (char *)supervisor->address.text;
    if (supervisor->options.progress)
        latest.cursor = proto_bytes(push_progress_cursor(supervisor->options.progress));
    buffer_append(&bytes, supervisor->setup.bytes, supervisor->setup.size);
    proto_append(&bytes, &latest.base);
    return bytes.failed || supervisor->setup.failed ? -ENOMEM : io_memory_file(bytes.bytes, bytes.size);
}

static int spawn_gateway(Supervisor *supervisor, const char *program, int setup_fd, int ours, int theirs)
{
    sd_event *loop = supervisor->options.loop;
    if (fcntl(ours, F_SETFL, O_NONBLOCK) < 0)
        return -errno;
    int r = sd_event_add_io(loop, &supervisor->control, ours, EPOLLIN, on_control, supervisor);
    if (r < 0)
        return r;

    const int *listener = TAKE(supervisor->options.listener);
    const int fds[SPAWN_FD_COUNT] = {setup_fd, listener ? *listener : STDERR_FILENO, STDERR_FILENO, theirs};
    pid_t pid;
    r = spawn_helper(program, (const char *[]){"profd-gateway", NULL}, (char *[]){NULL}, fds, &pid);
    if (r < 0)
        return r;
    r = spawn_watch(loop, pid, on_exit_of, supervisor, &supervisor->child);
    if (r < 0)
        return r;
    supervisor->pid = pid;
    return 0;
}

static int launch(Supervisor *supervisor, Error *error)
{
    assert(supervisor->state == GATEWAY_ENDED && !supervisor->child);
    AUTO(free) char *program = NULL;
    supervisor->started_ns = clock_monotonic_ns();
    int pair[2], r = io_find_program("profd-gateway", installed_libexec_directory, &program);
    if (r < 0)
        return error_set(error, r, "profd-gateway is neither beside profd nor in %s; run make install again",
                         installed_libexec_directory);
    SCOPED(fd_close) int setup_fd = write_setup(supervisor);
    if (setup_fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_set(error, setup_fd < 0 ? setup_fd : -errno, "cannot start the gateway: %m");
    SCOPED(fd_close) int ours = pair[0], theirs = pair[1];

    r = spawn_gateway(supervisor, program, setup_fd, ours, theirs);
    if (r < 0) {
        supervisor->control = sd_event_source_disable_unref(supervisor->control);
        return error_set(error, r, "cannot start %s: %m", program);
    }
    supervisor->state = GATEWAY_STARTING;
    supervisor->control_fd = TAKE_FD(ours);
    supervisor->failure.message[0] = '\0';
    set_timer(supervisor, START_TIMEOUT_NS);
    return 0;
}

static void restart(Supervisor *supervisor)
{
    supervisor->restarts++;
    if (launch(supervisor, &supervisor->failure) < 0)
        plan_restart(supervisor);
}

/* If it is the daemon that has stood still, what the gateway has said meanwhile is yet to be read. */
static void handle_silence(Supervisor *supervisor)
{
    GatewayState before = supervisor->state;
    for (int i = 0; i < LAST_MESSAGES && take_message(supervisor, false) > 0; i++)
        ;
    if (supervisor->state != before)
        return tell_owner(supervisor);
    if (sd_event_source_get_enabled(supervisor->timer, NULL) > 0)
        return;

    if (supervisor->state == GATEWAY_STARTING)
        error_format(&supervisor->failure, 0, NOT_STARTED);
    else
        error_format(&supervisor->failure, 0, "the gateway hung, and was ended after %s without a sign of life",
                     duration_format(HEARTBEAT_TIMEOUT_NS).text);
    kill_gateway(supervisor);
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    Supervisor *supervisor = context;
    switch (supervisor->state) {
    case GATEWAY_STARTING:
    case GATEWAY_READY:
        handle_silence(supervisor);
        break;
    case GATEWAY_ENDING:
        disown_child(supervisor);
        close_control(supervisor);
        become_ended(supervisor);
        break;
    case GATEWAY_ENDED:
        restart(supervisor);
        break;
    }
    return 0;
}

int supervisor_start(const SupervisorOptions *options, Buffer *setup, Supervisor **ret, Error *error)
{
    AUTO(supervisor_free) Supervisor *supervisor = malloc(sizeof *supervisor);
    if (!supervisor)
        return error_memory(error);
    *supervisor = (Supervisor){.options = *options, .setup = EXCHANGE(*setup, (Buffer){0}), .control_fd = -1};
    if (sd_event_add_time(options->loop, &supervisor->timer, CLOCK_MONOTONIC, UINT64_MAX, 0, on_timer, supervisor) < 0)
        return error_memory(error);
    int r = launch(supervisor, error);
    if (r == 0)
        *ret = TAKE(supervisor);
    return r;
}

int supervisor_await(Supervisor *supervisor, Error *error)
{
    while (supervisor->state != GATEWAY_READY) {
        struct pollfd control = {supervisor->control_fd, POLLIN, 0};
        bool has_spoken = TEMP_FAILURE_RETRY(poll(&control, 1, START_TIMEOUT_NS / NS_PER_MS)) > 0;
        if (!has_spoken || take_message(supervisor, false) < 0)
            return error_set(error, -EIO, "%s",
                             supervisor->failure.message[0] ? supervisor->failure.message : NOT_STARTED);
    }
    return 0;
}

/* A gateway holds nothing that would need an orderly end. */
void supervisor_suspend(Supervisor *supervisor)
{
    supervisor->is_suspended = true;
    error_format(&supervisor->failure, 0, "the gateway is being replaced");
    if (supervisor->pid)
        kill_gateway(supervisor);
    else if (supervisor->state == GATEWAY_ENDED)
        sd_event_source_set_enabled(supervisor->timer, SD_EVENT_OFF);
}

void supervisor_resume(Supervisor *supervisor)
{
    if (!supervisor || !supervisor->is_suspended)
        return;
    supervisor->is_suspended = false;
    if (supervisor->state == GATEWAY_ENDED)
        restart(supervisor);
}

void supervisor_free(Supervisor *supervisor)
{
    if (!supervisor)
        return;
    if (supervisor->pid)
        kill_gateway(supervisor);
    disown_child(supervisor);
    close_control(supervisor);
    sd_event_source_disable_unref(supervisor->timer);
    buffer_release(&supervisor->setup);
    free(supervisor);
}

void supervisor_shut_down(Supervisor *supervisor)
{
    if (supervisor && supervisor->pid) {
        pid_t pid = supervisor->pid;
        kill_gateway(supervisor);
        spawn_reap(pid, EXIT_TIMEOUT_NS);
    }
    supervisor_free(supervisor);
}
