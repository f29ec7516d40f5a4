/* profctl web: prints the page's address, and stays while the page is served for this command. */
#include "base/log.h"
#include "base/text.h"
#include "client/commands.h"

/* Any lower one would be bound with the daemon's rights. */
#define LEAST_PORT 1024

int command_web(const Arguments *arguments, Error *error)
{
    uint64_t port = 0;
    if (arguments->operands.count)
        return error_set(error, -EINVAL, "unexpected argument '%.80s'; see profctl web --help",
                         arguments->operands.items[0]);
    if (arguments->port && text_parse_number(arguments->port, LEAST_PORT, UINT16_MAX, &port) < 0)
        return error_set(error, -EINVAL, "--port: '%.80s' is no port; give a number from %d to %d", arguments->port,
                         LEAST_PORT, UINT16_MAX);
    Profd__Web web = PROFD__WEB__INIT;
    web.port = (uint32_t)port;
    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_WEB;
    request.web = &web;

    SCOPED(link_close) Link link = LINK_CLOSED;
    AUTO(response_free) Profd__Response *response = NULL;
    int r = link_open(arguments->socket, arguments->db, &link, error);
    if (r < 0)
        return r;
    r = link_send(&link, &request, NULL, error);
    if (r < 0)
        return r;
    r = link_receive(&link, &response, error);
    if (r < 0)
        return r;
    if (response->part_case != PROFD__RESPONSE__PART_STARTED)
        return error_set(error, -EBADMSG, "the answer is not profd's; check --socket");
    if (printf("%s\n", response->started->address) < 0 || fflush(stdout) != 0)
        return error_set(error, -EIO, "cannot write to standard output: %s", strerror(errno));
    if (response->started->is_temporary)
        log_info("the page is served on this machine's loopback address until Ctrl-C");
    return answer_receive(&link, NULL, error);
}
