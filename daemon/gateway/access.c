#include "gateway/access.h"

#include <limits.h>
#include <microhttpd.h>

#include "base/endpoint.h"

/* Its time does not depend on how much of the guess is right. */
static bool is_token(const char *token, const char *guess)
{
    size_t length = strlen(token), guessed = strlen(guess);
    volatile size_t difference = length ^ guessed;
    for (size_t i = 0; i < guessed; i++)
        difference |= (uint8_t)(guess[i] ^ token[i % length]);
    return !difference;
}

/* pprof and Grafana send a password more readily than a header, and a link to the page can carry neither. */
static bool has_token(const char *token, const Exchange *exchange)
{
    const char *header = exchange_header(exchange, MHD_HTTP_HEADER_AUTHORIZATION);
    if (strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0)
        return is_token(token, header + strlen("Bearer") + strspn(header + strlen("Bearer"), " "));
    char *password = NULL, *user = MHD_basic_auth_get_username_password(exchange->connection, &password);
    bool is_right = is_token(token, password ?: "");
    MHD_free(user);
    MHD_free(password);
    return is_right || (string_equal(exchange->path, "/") && is_token(token, exchange_parameter(exchange, "token")));
}

static bool names(const char *host, const char *name)
{
    size_t length = strlen(name);
    return length && strncasecmp(host, name, length) == 0 &&
           (!host[length] || (host[length] == ':' && !host[length + 1 + strspn(host + length + 1, "0123456789")]));
}

/* Otherwise any web site could read the profiles, through a visitor's browser and a name that it points at us. */
static bool is_our_host(const Profd__GatewaySetup__Http *setup, const Exchange *exchange, const char *host)
{
    char own_name[HOST_NAME_MAX + 1] = "";
    Endpoint local = {0};
    gethostname(own_name, HOST_NAME_MAX);
    getsockname(exchange->deadline.client_fd, &local.any, &(socklen_t){sizeof local});
    EndpointText address = endpoint_host(&local);
    const char *always[] = {"localhost", "127.0.0.1", "[::1]", own_name, address.text};
    bool is_ours = false;
    for (size_t i = 0; i < COUNT_OF(always) + setup->n_hosts; i++)
        is_ours |= names(host, i < COUNT_OF(always) ? always[i] : setup->hosts[i - COUNT_OF(always)]);
    return is_ours;
}

int access_check(const Profd__GatewaySetup__Http *setup, const Exchange *exchange, Error *error)
{
    const char *host = exchange_header(exchange, MHD_HTTP_HEADER_HOST);
    if (*setup->token && !has_token(setup->token, exchange))
        return error_set(error, -EACCES,
                         "the token is missing or wrong; send it as 'Authorization: Bearer TOKEN', or as a password");
    if (!*setup->token && !is_our_host(setup, exchange, host))
        return error_set(error, -EPERM,
                         "the Host '%.80s' is not this machine; add the name to profd's setting http-host", host);
    return 0;
}
