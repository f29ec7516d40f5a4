/* An address and a port to listen on, as text: 127.0.0.1:4040, localhost:4040 or [::1]:4040. No name is looked up. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

typedef union Endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} Endpoint;

typedef struct EndpointText {
    char text[64];
} EndpointText;

int endpoint_parse(const char *text, Endpoint *ret, Error *error);

/* As in a URL: the first without the port. */
EndpointText endpoint_host(const Endpoint *endpoint);
EndpointText endpoint_format(const Endpoint *endpoint);
