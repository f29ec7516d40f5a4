/*
 * profctl web: prints the page's address, and stays while the page is served for this command.
 *
 * It owns the listening socket, and asks again with the same token when the service has restarted. So an open page
 * recovers by itself, and no other user can take over its port in between.
 */
#include <netinet/in.h>

#include "base/log.h"
#include "base/text.h"
#include "client/commands.h"

/* Any lower one would be bound with root's rights. */
#define LEAST_PORT 1024
#define BACKLOG 512
#define RETRY_SECONDS 1

typedef struct WebCommand {
    const Arguments *arguments;
    Profd__Web request;
    int listener;
    char *token; /* NULL until the page has been served */
} WebCommand;

static void web_release(WebCommand *web)
{
    fd_close(&web->listener);
    free(web->token);
}

static int listen_on_loopback(uint16_t port, Error *error)
{
    struct sockaddr_in address = {AF_INET, htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    SCOPED(fd_close) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, BACKLOG) < 0)
        return error_set(error, -errno, "cannot listen on 127.0.0.1:%u: %m; choose another port", port);
    return TAKE_FD(fd);
}

static int announce(WebCommand *web, const Profd__Started *started, Error *error)
{
    if (web->token) {
        log_info("profd is back, and so is the page");
        return 0;
    }
    if (printf("%s\n", started->address) < 0 || fflush(stdout) != 0)
        return error_set(error, -EIO, "cannot write to standard output: %s", strerror(errno));
    if (!started->is_temporary)
        return 0;
    log_info("the page is served on this machine's loopback address until Ctrl-C");
    web->token = strdup(started->token);
    return web->token ? 0 : error_memory(error);
}

/* Returns when the page is no longer served for this command. `ret_was_served` says whether it was at all. */
static int serve(WebCommand *web, bool *ret_was_served, Error *error)
{
    SCOPED(link_close) Link link = LINK_CLOSED;
    AUTO(response_free) Profd__Response *response = NULL;
    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_WEB;
    request.web = &web->request;
    web->request.token = web->token ?: "";
    *ret_was_served = false;

    int r = link_open(web->arguments->socket, web->arguments->db, &link, error);
    if (r < 0)
        return r;
    r = link_send(&link, &request, &(IntArray){&web->listener, 1, 0}, error);
    if (r < 0)
        return r;
    r = link_receive(&link, &response, error);
    if (r < 0)
        return r;
    if (response->part_case != PROFD__RESPONSE__PART_STARTED)
        return error_set(error, -EBADMSG, "the answer is not profd's; check --socket");
    r = announce(web, response->started, error);
    if (r < 0)
        return r;
    *ret_was_served = true;
    return answer_receive(&link, NULL, error);
}

int command_web(const Arguments *arguments, Error *error)
{
    uint64_t port = 0;
    if (arguments->operands.count)
        return error_set(error, -EINVAL, "unexpected argument '%.80s'; see profctl web --help",
                         arguments->operands.items[0]);
    if (arguments->port && text_parse_number(arguments->port, LEAST_PORT, UINT16_MAX, &port) < 0)
        return error_set(error, -EINVAL, "--port: '%.80s' is no port; give a number from %d to %d", arguments->port,
                         LEAST_PORT, UINT16_MAX);
    SCOPED(web_release)
    WebCommand web = {arguments, PROFD__WEB__INIT, .listener = listen_on_loopback((uint16_t)port, error)};
    if (web.listener < 0)
        return web.listener;
    web.request.port = (uint32_t)port;

    for (;;) {
        bool was_served;
        int r = serve(&web, &was_served, error);
        if (!web.token || arguments->db)
            return r;
        if (was_served)
            log_warning("profd has stopped serving the page; waiting for it to come back");
        sleep(RETRY_SECONDS);
    }
}
