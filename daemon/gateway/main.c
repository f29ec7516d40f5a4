/* profd-gateway: all of profd's network code, without privileges. schema/gateway.proto says how it is started. */
#include <malloc.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/io.h"
#include "gateway/control.h"
#include "gateway/fetch.h"
#include "gateway/http.h"
#include "gateway/pusher.h"
#include "gateway/watchdog.h"
#include "jobs/confine.h"

#define SETUP_MOST_BYTES (16 * MIB)

static const JobLimits limits = {.memory_bytes = GIB};

static int start(Profd__GatewaySetup *setup, Error *error)
{
    /* With the zone named, the C library does not look for its file again, which it could not open. */
    setenv("TZ", ":/etc/localtime", true);
    tzset();
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);

    EndpointText address = {""};
    int fd = 0;
    if (setup->has_listener)
        fd = http_take_listener(STDOUT_FILENO, &address, error);
    else if (setup->http)
        fd = http_listen(setup->address, &address, error);
    int r = fd < 0 ? fd : confine(&limits, setup->push ? REACH_CONNECT : REACH_SERVE, setup->uid, setup->gid, error);
    if (r == 0 && setup->push)
        r = pusher_start(setup, error);
    if (r == 0 && setup->http)
        r = http_serve(fd, setup->http, error);
    if (r == 0)
        control_ready(address.text);
    return r;
}

static void send_heartbeats(const Profd__GatewaySetup *setup)
{
    while (control_await_heartbeat()) {
        bool accepts = !setup->http || http_check_accepting();
        if (accepts && !watchdog_has_overdue_step())
            control_heartbeat();
    }
}

/* It leaves without running exit handlers, since its other threads go on to the end. */
int main(int argc, char **argv)
{
    Buffer bytes = {0};
    syscall(SYS_close_range, CONTROL_FD + 1, ~0u, 0);
    if (argc > 1 && string_equal(argv[1], job_limits[JOB_FETCH].name))
        _exit(fetch_main(argc, argv));
    bool is_started_right = argc == 1 && getsockname(CONTROL_FD, NULL, &(socklen_t){0}) == 0 &&
                            io_read_all(STDIN_FILENO, SETUP_MOST_BYTES, &bytes) == 0;
    Profd__GatewaySetup *setup = is_started_right ? profd__gateway_setup__unpack(NULL, bytes.size, bytes.bytes) : NULL;
    buffer_release(&bytes);
    Error error;
    if (!setup || (setup->push && !setup->push->outbox))
        fputs("profd-gateway is started by profd, and must be of the same version; restart profd after an upgrade\n",
              stderr);
    else if (start(setup, &error) < 0)
        control_fail(&error);
    else
        send_heartbeats(setup);
    _exit(EXIT_FAILURE);
}
