#include "server/requests/web.h"

#include "server/requests/reply.h"
#include <sys/random.h>

#define MAX_PAGES 8
#define TOKEN_BYTES 16
#define LEAST_PORT 1024

typedef struct Page {
    Operation operation;
    const Services *services;
    Clients *clients;
    size_t *running;
    Supervisor *gateway;
    Buffer token;
} Page;

static void send_address(Connection *connection, const char *scheme, const char *authority, const Buffer *token,
                         bool is_temporary)
{
    SCOPED(buffer_release) Buffer url = {0};
    buffer_printf(&url, "%s://%s/%s", scheme, authority, token->size ? "?token=" : "");
    for (const char *at = buffer_text(token); *at; at++)
        buffer_printf(&url, label_name_length(at) || strchr("0123456789-.", *at) ? "%c" : "%%%02X", *at);
    Profd__Started started = PROFD__STARTED__INIT;
    started.address = (char *)buffer_text(&url);
    started.is_temporary = is_temporary;
    started.token = is_temporary ? (char *)buffer_text(token) : "";
    connection_send_started(connection, &started);
}

/* The host by which a browser reaches a gateway that listens on `address`, or NULL if that address will do. */
static const char *host_for(const HttpConfig *http, const char *address)
{
    if (http->hosts.count)
        return http->hosts.items[0];
    if (string_after(address, "0.0.0.0:"))
        return "127.0.0.1";
    if (string_after(address, "[::]:"))
        return "[::1]";
    return NULL;
}

static void send_service_address(const ServiceGateway *service, Connection *connection)
{
    const HttpConfig *http = &service->config->http;
    const char *address = service->supervisor->address.text;
    const char *port = strrchr(address, ':') ?: "";
    const char *host = host_for(http, address);
    char authority[512];
    snprintf(authority, sizeof authority, "%.400s%s", host ?: address, host ? port : "");
    send_address(connection, http->certificate_file ? "https" : "http", authority, &service->token, false);
    connection_finish(connection, &(Profd__Done)PROFD__DONE__INIT);
}

static void page_free(Page *page)
{
    (*page->running)--;
    supervisor_free(page->gateway);
    buffer_release(&page->token);
    free(page);
}

static void on_interrupt(Operation *operation)
{
    connection_finish(operation->connection, &(Profd__Done)PROFD__DONE__INIT);
    page_free(CONTAINER_OF(operation, Page, operation));
}

static void on_changed(void *context)
{
    Page *page = context;
    if (page->gateway->state == GATEWAY_READY)
        return send_address(page->operation.connection, "http", page->gateway->address.text, &page->token, true);
    connection_fail(page->operation.connection, PROFD__FAILURE__CODE__FAILED, page->gateway->failure.message);
    page_free(page);
}

static void on_accept(void *context, int fd, pid_t pid)
{
    Page *page = context;
    clients_add_gateway(page->clients, fd, pid);
}

static int make_token(const char *earlier, Buffer *token, Error *error)
{
    uint8_t secret[TOKEN_BYTES];
    if (*earlier && (strlen(earlier) != 2 * sizeof secret || earlier[strspn(earlier, "0123456789abcdef")]))
        return error_set(error, -EINVAL, "the token is not one that profd has made; leave it out to get a new one");
    if (!*earlier && getrandom(secret, sizeof secret, GRND_NONBLOCK) != sizeof secret)
        return error_set(error, -EAGAIN, "the kernel has no random numbers yet; try again shortly");
    buffer_printf(token, "%s", earlier);
    for (size_t i = 0; i < sizeof secret && !*earlier; i++)
        buffer_printf(token, "%02x", secret[i]);
    return token->failed ? error_memory(error) : 0;
}

static int start_page(Page *page, const Profd__Web *request, const IntArray *fds, Error *error)
{
    uint32_t port = request->port;
    if (*page->running > MAX_PAGES)
        return error_set(error, -EBUSY, "%d pages are being served already; end a profctl web, or set http", MAX_PAGES);
    if (port > UINT16_MAX || (port && port < LEAST_PORT))
        return error_set(error, -EINVAL, "%u is no port for the page; give one from %d to %d", port, LEAST_PORT,
                         UINT16_MAX);
    int r = make_token(request->token, &page->token, error);
    if (r < 0)
        return r;

    SCOPED(buffer_release) Buffer setup = {0};
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%u", port);
    http_pack_plain(address, buffer_text(&page->token), &setup);
    const Services *services = page->services;
    return supervisor_start(&(SupervisorOptions){services->loop, jobs_user(services->jobs), .accept = on_accept,
                                                 .changed = on_changed, .context = page,
                                                 .listener = fds->count ? fds->items : NULL},
                            &setup, &page->gateway, error);
}

void request_web(const ServiceGateway *service, bool is_collecting, size_t *running, Connection *connection,
                 const Profd__Web *request, const IntArray *fds)
{
    Error error;
    uid_t uid = connection_peer(connection).uid;
    if (uid == GATEWAY_UID)
        return connection_fail(connection, PROFD__FAILURE__CODE__DENIED, "the gateway may only read");
    const Config *config = service->config;
    bool may_know_token = !service->token.size || uid == 0 || uid == geteuid();
    if (config->http.address && service->supervisor && !request->port && !*request->token && may_know_token)
        return send_service_address(service, connection);
    if (!is_collecting && access(config->db, R_OK) < 0)
        return request_fail(
            connection, error_set(&error, -errno, "cannot read the store %s: %m; check the path", config->db), &error);

    Page *page = malloc(sizeof *page);
    if (!page)
        return request_fail_memory(connection);
    *page = (Page){.operation.interrupt = on_interrupt,
                   .services = service->services,
                   .clients = service->clients,
                   .running = running};
    (*running)++;
    int r = start_page(page, request, fds, &error);
    if (r == 0)
        return connection_begin(connection, &page->operation);
    request_fail(connection, r, &error);
    page_free(page);
}
