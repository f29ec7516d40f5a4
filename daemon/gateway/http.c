#include "gateway/http.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/gzip.h"
#include "gateway/access.h"
#include "gateway/proto_json.h"

#define MAX_CONNECTIONS 512
#define MAX_QUERIES 32
#define MAX_BODY_BYTES (256 * KIB)
#define MAX_HEAD_BYTES (64 * KIB)
#define IDLE_SECONDS 30
#define TIMEOUT_NS NS_PER_MINUTE
#define THREAD_STACK_BYTES (512 * KIB)

/* A body that is too long and has no stated length is read up to here, so that its sender gets a reply. */
#define MAX_DISCARDED_BYTES (16 * MIB)

#define COMPRESSED_LEAST_BYTES 1024

typedef enum FailureForm {
    FORM_JSON,
    FORM_CONNECT, /* the same, with the status that belongs to the code */
    FORM_TEXT,
    FORM_PAGE, /* without a token it is the page all the same, which then asks for one */
} FailureForm;

typedef struct Route {
    const char *path;
    int (*serve)(Exchange *exchange, Error *error);
    FailureForm form;
    bool is_cheap; /* it is served however many queries are running */
} Route;

static const Route routes[] = {
    {"/", serve_page, FORM_PAGE, true},
    {"/metrics", serve_metrics, FORM_TEXT, true},
    {"/debug/pprof/profile", serve_pprof, FORM_TEXT, false},
    {"/api/v1/export", serve_export, FORM_JSON, false},
    {"/api/v1/diff", serve_diff, FORM_JSON, false},
    {"/api/v1/series", serve_series, FORM_JSON, false},
    {"/api/v1/counters", serve_counters, FORM_JSON, false},
    {"/api/v1/list", serve_list, FORM_JSON, false},
    {"/api/v1/report", serve_report, FORM_JSON, false},
    {"/api/v1/ps", serve_ps, FORM_JSON, false},
    {"/api/v1/spans", serve_spans, FORM_JSON, false},
    {"/api/v1/explain", serve_explain, FORM_JSON, false},
    {"/api/v1/overview", serve_overview, FORM_JSON, false},
    {"/api/v1/status", serve_status, FORM_JSON, true},
    {"/pyroscope/render", serve_render, FORM_JSON, false},
    {"/pyroscope/render-diff", serve_render_diff, FORM_JSON, false},
};

static const Route connect_route = {"", serve_connect, FORM_CONNECT, false};

/* The codes are Connect's. The last row is for any other failure. */
static const struct {
    int result;
    const char *code;
    unsigned status, connect_status;
} failures[] = {
    {-EINVAL, "invalid_argument", 400, 400},     {-EACCES, "unauthenticated", 401, 401},
    {-EPERM, "permission_denied", 403, 403},     {-ENOENT, "not_found", 404, 404},
    {-ENODATA, "not_found", 404, 404},           {-EOPNOTSUPP, "unimplemented", 405, 405},
    {-EMEDIUMTYPE, "unimplemented", 415, 415},   {-E2BIG, "resource_exhausted", 413, 429},
    {-EFBIG, "resource_exhausted", 422, 429},    {-EBUSY, "resource_exhausted", 429, 429},
    {-ENOMEM, "resource_exhausted", 429, 429},   {-ECANCELED, "canceled", 499, 499},
    {-ENOSYS, "unimplemented", 501, 501},        {-ECONNRESET, "unavailable", 503, 503},
    {-ETIMEDOUT, "deadline_exceeded", 504, 504}, {0, "internal", 500, 500},
};

typedef struct HttpVisit {
    Exchange exchange;
    const Route *route; /* or NULL */
    size_t received_bytes;
    int refusal;
    Error error;
} HttpVisit;

static atomic_int running_queries;
static atomic_ulong opened_connections, closed_connections;
static int listening_fd = -1;

/* A Connect call's path is /package.Service/Method. */
static const Route *route_of(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (string_equal(routes[i].path, path))
            return &routes[i];
    size_t service = *path ? strcspn(path + 1, "/") : 0;
    return service && path[1 + service] && memchr(path + 1, '.', service) ? &connect_route : NULL;
}

static void write_failure(HttpVisit *visit, int result)
{
    Exchange *exchange = &visit->exchange;
    FailureForm form = visit->route ? visit->route->form : FORM_TEXT;
    size_t row = 0;
    while (failures[row].result && failures[row].result != result)
        row++;
    char message[sizeof visit->error.message];
    text_clean(visit->error.message, message, sizeof message);
    buffer_release(&exchange->reply);
    exchange->status = form == FORM_CONNECT ? failures[row].connect_status : failures[row].status;
    if (result == -EACCES)
        exchange_add_header(exchange, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"profd\"");
    if (result == -EBUSY)
        exchange_add_header(exchange, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    if (form == FORM_PAGE && result == -EACCES && serve_page(exchange, &visit->error) == 0)
        return;
    if (form == FORM_JSON || form == FORM_CONNECT) {
        exchange->content_type = CONTENT_JSON;
        buffer_printf(&exchange->reply, "{\"code\":\"%s\",\"message\":", failures[row].code);
        json_append_string(&exchange->reply, message);
        buffer_printf(&exchange->reply, "}\n");
        return;
    }
    exchange->content_type = CONTENT_TEXT;
    exchange_add_header(exchange, "X-Go-Pprof", "1"); /* pprof shows the text only with this */
    buffer_printf(&exchange->reply, "%s\n", message);
}

static void compress_reply(Exchange *exchange)
{
    const char *offer = strcasestr(exchange_header(exchange, MHD_HTTP_HEADER_ACCEPT_ENCODING), "gzip");
    const char *weight = offer && offer[strlen("gzip")] == ';' ? strstr(offer, "q=") : NULL;
    SCOPED(buffer_release) Buffer packed = {0};
    if (!offer || (weight && strtod(weight + 2, NULL) <= 0) || exchange->reply.size < COMPRESSED_LEAST_BYTES ||
        string_equal(exchange->content_type, CONTENT_BINARY) || gzip_compress(&exchange->reply, 1, &packed) < 0)
        return;
    packed = EXCHANGE(exchange->reply, packed);
    exchange_add_header(exchange, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
}

static enum MHD_Result send_reply(HttpVisit *visit, int result)
{
    Exchange *exchange = &visit->exchange;
    if (result == 0 && exchange->reply.failed)
        result = error_memory(&visit->error);
    if (result < 0)
        write_failure(visit, result);
    compress_reply(exchange);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(exchange->reply.size, exchange->reply.bytes, MHD_RESPMEM_MUST_FREE);
    if (!response)
        return MHD_NO;
    exchange->reply = (Buffer){0};
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, exchange->content_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    for (size_t i = 0; i + 1 < exchange->headers.count; i += 2)
        MHD_add_response_header(response, exchange->headers.items[i], exchange->headers.items[i + 1]);
    enum MHD_Result queued = MHD_queue_response(exchange->connection, exchange->status, response);
    MHD_destroy_response(response);
    return queued;
}

static int check_head(HttpVisit *visit, const Profd__GatewaySetup__Http *setup)
{
    Exchange *exchange = &visit->exchange;
    Error *error = &visit->error;
    bool is_call = visit->route == &connect_route;
    int r = access_check(setup, exchange, error);
    if (r < 0)
        return r;
    if (!visit->route)
        return error_set(
            error, -ENOENT,
            "there is nothing at %.200s; profd serves /, /metrics, /debug/pprof/profile and /api/v1/export",
            exchange->path);
    if (is_call ? string_equal(exchange->method, "POST")
                : string_equal(exchange->method, "GET") || string_equal(exchange->method, "HEAD"))
        return 0;
    exchange_add_header(exchange, MHD_HTTP_HEADER_ALLOW, is_call ? "POST" : "GET, HEAD");
    return error_set(error, -EOPNOTSUPP, "this takes only %s", is_call ? "POST" : "GET");
}

static int refuse_size(HttpVisit *visit)
{
    if (visit->refusal)
        return visit->refusal;
    return error_set(&visit->error, -E2BIG, "the request is larger than %s", text_from_bytes(MAX_BODY_BYTES).text);
}

static int expand_body(HttpVisit *visit)
{
    Exchange *exchange = &visit->exchange;
    const char *encoding = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_ENCODING);
    if (!*encoding || strcasecmp(encoding, "identity") == 0 || !exchange->body.size)
        return 0;
    if (strcasecmp(encoding, "gzip") != 0)
        return error_set(&visit->error, -ENOSYS, "the encoding '%.80s' is not known here; use gzip, or none", encoding);
    SCOPED(buffer_release) Buffer packed = EXCHANGE(exchange->body, (Buffer){0});
    int r = gzip_expand(&packed, MAX_BODY_BYTES, &exchange->body);
    if (r == -EFBIG)
        return refuse_size(visit);
    return r < 0 ? error_set(&visit->error, -EINVAL, "the body is not valid gzip") : 0;
}

static int serve(HttpVisit *visit)
{
    int r = visit->exchange.body.failed ? error_memory(&visit->error) : expand_body(visit);
    if (r < 0)
        return r;
    visit->exchange.deadline.time_ns = clock_monotonic_ns() + TIMEOUT_NS;
    if (visit->route->is_cheap) {
        visit->exchange.deadline.client_fd = -1; /* a client that has closed only its own side gets its answer */
        return visit->route->serve(&visit->exchange, &visit->error);
    }
    r = atomic_fetch_add(&running_queries, 1) < MAX_QUERIES
            ? visit->route->serve(&visit->exchange, &visit->error)
            : error_set(&visit->error, -EBUSY, "%d queries are running already; try again shortly", MAX_QUERIES);
    atomic_fetch_sub(&running_queries, 1);
    return r;
}

static enum MHD_Result answer(HttpVisit *visit)
{
    watchdog_begin(&visit->exchange.watched, TIMEOUT_NS);
    int r = visit->refusal;
    if (r == 0)
        r = serve(visit);
    enum MHD_Result queued = send_reply(visit, r);
    watchdog_end(&visit->exchange.watched);
    return queued;
}

static enum MHD_Result begin_visit(const Profd__GatewaySetup__Http *setup, Exchange exchange, void **ret_visit)
{
    HttpVisit *visit = *ret_visit = malloc(sizeof *visit);
    if (!visit)
        return MHD_NO;
    exchange.deadline.client_fd =
        MHD_get_connection_info(exchange.connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    *visit = (HttpVisit){.exchange = exchange, .route = route_of(exchange.path)};
    visit->refusal = check_head(visit, setup);
    bool is_too_long =
        strtoull(exchange_header(&exchange, MHD_HTTP_HEADER_CONTENT_LENGTH), NULL, 10) > MAX_DISCARDED_BYTES;
    return is_too_long ? send_reply(visit, refuse_size(visit)) : MHD_YES;
}

/* It is called for the head, for each part of the body, and once more at the end. */
static enum MHD_Result on_request(void *setup, struct MHD_Connection *connection, const char *path, const char *method,
                                  UNUSED const char *version, const char *part, size_t *part_size, void **state)
{
    HttpVisit *visit = *state;
    if (!visit)
        return begin_visit(setup, (Exchange){connection, method, path, .status = MHD_HTTP_OK}, state);
    if (!*part_size)
        return answer(visit);
    visit->received_bytes += *part_size;
    if (visit->received_bytes > MAX_BODY_BYTES)
        visit->refusal = refuse_size(visit);
    if (!visit->refusal)
        buffer_append(&visit->exchange.body, part, *part_size);
    *part_size = 0;
    return visit->received_bytes > MAX_DISCARDED_BYTES ? MHD_NO : MHD_YES;
}

static void on_completed(UNUSED void *context, UNUSED struct MHD_Connection *connection, void **state,
                         UNUSED enum MHD_RequestTerminationCode code)
{
    AUTO(free) HttpVisit *visit = TAKE(*state);
    if (!visit)
        return;
    buffer_release(&visit->exchange.body);
    buffer_release(&visit->exchange.reply);
    strings_release(&visit->exchange.headers);
}

static void on_connection(UNUSED void *context, UNUSED struct MHD_Connection *connection, UNUSED void **state,
                          enum MHD_ConnectionNotificationCode code)
{
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        opened_connections++;
    else
        closed_connections++;
}

/* At the limit of connections, clients are meant to wait. */
bool http_check_accepting(void)
{
    static bool had_waiting_client;
    static unsigned long opened_before;
    unsigned long opened = opened_connections;
    bool has_room = opened - closed_connections < MAX_CONNECTIONS;
    bool has_waiting_client = has_room && poll(&(struct pollfd){listening_fd, POLLIN, 0}, 1, 0) > 0;
    bool is_stuck = had_waiting_client && has_waiting_client && opened == opened_before;
    had_waiting_client = has_waiting_client;
    opened_before = opened;
    return !is_stuck;
}

int http_listen(const char *address, EndpointText *ret_bound, Error *error)
{
    Endpoint endpoint;
    int r = endpoint_parse(address, &endpoint, error);
    if (r < 0)
        return r;
    SCOPED(fd_close) int fd = socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &endpoint.any, sizeof endpoint) < 0 || listen(fd, MAX_CONNECTIONS) < 0 ||
        getsockname(fd, &endpoint.any, &(socklen_t){sizeof endpoint}) < 0) {
        r = -errno;
        return error_set(error, r, "cannot listen on %s: %m; choose another %s", address,
                         r == -EADDRNOTAVAIL ? "address" : "port");
    }
    *ret_bound = endpoint_format(&endpoint);
    return TAKE_FD(fd);
}

int http_take_listener(int fd, EndpointText *ret_bound, Error *error)
{
    Endpoint endpoint = {0};
    int is_listening = false;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &(socklen_t){sizeof is_listening});
    if (!is_listening || getsockname(fd, &endpoint.any, &(socklen_t){sizeof endpoint}) < 0 ||
        endpoint.any.sa_family != AF_INET || endpoint.v4.sin_addr.s_addr != htonl(INADDR_LOOPBACK) ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return error_set(error, -EINVAL, "the descriptor is no socket that listens on 127.0.0.1");
    *ret_bound = endpoint_format(&endpoint);
    return fd;
}

int http_serve(int fd, const Profd__GatewaySetup__Http *setup, Error *error)
{
    bool has_tls = *setup->certificate;
    listening_fd = fd;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, fd, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, MAX_HEAD_BYTES, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES, NULL},
        {has_tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, setup->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, setup->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    if (MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
                             (has_tls ? MHD_USE_TLS : 0),
                         0, NULL, NULL, on_request, (void *)setup, MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
                         MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL, MHD_OPTION_ARRAY, options, MHD_OPTION_END))
        return 0;
    return error_set(error, -EIO, "cannot start the HTTP server%s",
                     has_tls ? "; check that http-key is the key of http-cert, and has no passphrase" : "");
}
