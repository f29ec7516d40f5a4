#include "base/endpoint.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/text.h"

int endpoint_parse(const char *text, Endpoint *ret, Error *error)
{
    const char *colon = strrchr(text, ':');
    bool is_v6 = *text == '[' && colon && colon[-1] == ']';
    char host[INET6_ADDRSTRLEN + 1];
    snprintf(host, sizeof host, "%.*s", colon ? (int)(colon - text) - 2 * is_v6 : 0, text + is_v6);
    Endpoint endpoint = {.v6.sin6_family = is_v6 ? AF_INET6 : AF_INET};
    uint64_t port;
    if (!colon || text_parse_number(colon + 1, 0, UINT16_MAX, &port) < 0 ||
        inet_pton(endpoint.any.sa_family, string_equal(host, "localhost") ? "127.0.0.1" : host,
                  is_v6 ? (void *)&endpoint.v6.sin6_addr : &endpoint.v4.sin_addr) != 1)
        return error_set(error, -EINVAL,
                         "'%.80s' is no address with a port; write it like 127.0.0.1:4040 or [::1]:4040, or "
                         "0.0.0.0:4040 for all of this machine's",
                         text);
    endpoint.v4.sin_port = htons((uint16_t)port); /* at the same place in both */
    *ret = endpoint;
    return 0;
}

EndpointText endpoint_host(const Endpoint *endpoint)
{
    char bare[INET6_ADDRSTRLEN] = "";
    const struct in6_addr *v6 = &endpoint->v6.sin6_addr;
    bool is_v4 = endpoint->any.sa_family == AF_INET, is_v6 = !is_v4 && !IN6_IS_ADDR_V4MAPPED(v6);
    inet_ntop(is_v6 ? AF_INET6 : AF_INET, is_v4 ? (const void *)&endpoint->v4.sin_addr : v6->s6_addr + (is_v6 ? 0 : 12),
              bare, sizeof bare);
    EndpointText host;
    snprintf(host.text, sizeof host.text, is_v6 ? "[%s]" : "%s", bare);
    return host;
}

EndpointText endpoint_format(const Endpoint *endpoint)
{
    EndpointText out;
    snprintf(out.text, sizeof out.text, "%.50s:%u", endpoint_host(endpoint).text, ntohs(endpoint->v4.sin_port));
    return out;
}
