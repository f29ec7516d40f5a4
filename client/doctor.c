/* profctl doctor: asks the service, or if that does not answer, a private profd in its place. */
#include <poll.h>
#include <stdio.h>

#include "client/commands.h"

#define TIMEOUT_S 5

static int send_doctor(Link *link, Profd__Doctor *doctor, Error *error)
{
    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_DOCTOR;
    request.doctor = doctor;
    return link_send(link, &request, NULL, error);
}

/* A service that is well says at once that it has started. */
static int reach_service(const char *socket, Profd__Doctor *doctor, Link *link, Error *absence)
{
    int r = link_open(socket, NULL, link, absence);
    if (r == -ENOENT || r == -ECONNREFUSED)
        return error_set(absence, r,
                         "profd is not running: nothing listens on %s; start it (sudo systemctl start profd) or name "
                         "its --socket. If it has failed, journalctl -u profd says why",
                         link_socket_path(socket));
    if (r < 0)
        return r;
    r = send_doctor(link, doctor, absence);
    if (r < 0)
        return r;
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){link->fd, POLLIN, 0}, 1, TIMEOUT_S * 1000)) == 0)
        return error_set(absence, -ETIMEDOUT,
                         "profd has not answered on %s within %d s; see its log (journalctl -u profd), and restart it",
                         link_socket_path(socket), TIMEOUT_S);
    AUTO(response_free) Profd__Response *started = NULL;
    r = link_receive(link, &started, absence);
    if (r < 0 && strstr(absence->message, "upgrade profd"))
        return error_set(absence, r,
                         "the profd on %s is older than this profctl, and cannot check itself; upgrade and restart it",
                         link_socket_path(socket));
    return r;
}

int command_doctor(const Arguments *arguments, Error *error)
{
    Profd__Doctor doctor = PROFD__DOCTOR__INIT;
    SCOPED(link_close) Link link = LINK_CLOSED;
    SCOPED(output_close) Output output = {.fd = -1};
    int r = expect_operands(arguments, 0, error);
    if (r < 0)
        return r;
    r = choose_format(arguments, &doctor.format, error);
    if (r < 0)
        return r;
    if (arguments->config && arguments->db)
        return error_set(error, -EINVAL, "--config is the service's, and --db works without one; give only one");
    r = output_open(arguments->output, arguments->db, &output, error);
    if (r < 0)
        return r;

    Error absence = {""};
    if (arguments->db || reach_service(arguments->socket, &doctor, &link, &absence) < 0) {
        link_close(&link);
        doctor.absence = absence.message;
        doctor.config_file = arguments->config ?: "";
        if ((r = link_start_private(arguments->db, &link, error)) < 0 || (r = send_doctor(&link, &doctor, error)) < 0)
            return arguments->db ? r : error_set(error, r, "%s. Also, %s", absence.message, error->message);
    } else if (arguments->config)
        fprintf(stderr, "profctl: the service answers, so --config is not read; profd --check reads it\n");
    return answer_receive(&link, &output, error);
}
