#include "server/gateway/push_check.h"

#include "base/proto.h"
#include "server/gateway/supervisor.h"

static void refuse_connection(UNUSED void *context, int fd, UNUSED pid_t pid)
{
    fd_close(&fd);
}

static int pack_setup(const PushConfig *push, Buffer *setup, Error *error)
{
    PushConfig without_files = *push;
    without_files.header_file = NULL;
    without_files.authority_file = NULL;
    without_files.certificate_file = NULL;
    without_files.key_file = NULL;
    int r = gateway_config_pack(&(HttpConfig){0}, &without_files, setup, &(Buffer){0}, error);
    if (r < 0)
        return r;

    Profd__GatewaySetup part = PROFD__GATEWAY_SETUP__INIT;
    part.only_checks = true;
    proto_append(setup, &part.base);
    return 0;
}

int push_check_settings(const PushConfig *push, Error *error)
{
    if (!push->url)
        return 0;

    SCOPED(buffer_release) Buffer setup = {0};
    int r = pack_setup(push, &setup, error);
    if (r < 0)
        return r;

    SCOPED(sd_event_unrefp) sd_event *loop = NULL;
    r = sd_event_new(&loop);
    if (r < 0)
        return error_set(error, r, "cannot make an event loop: %m");

    SupervisorOptions options = {.loop = loop, .user = job_user_find(), .accept = refuse_connection};
    Supervisor *supervisor = NULL;
    r = supervisor_start(&options, &setup, &supervisor, error);
    if (r < 0)
        return r;

    r = supervisor_await(supervisor, error);
    supervisor_shut_down(supervisor);
    return r;
}
