/* The HTTP server: its limits, its routes, and the form that a failure takes on each. */
#pragma once

#include "base/endpoint.h"
#include "gateway.pb-c.h"

/* Returns a socket. It comes before confinement, since a low port needs root. */
int http_listen(const char *address, EndpointText *ret_bound, Error *error);

/* Serves on threads of its own, until the process ends. The setup has to last. */
int http_serve(int fd, const Profd__GatewaySetup__Http *setup, Error *error);

/* To be called every few seconds while it serves. False if a client has waited since the last call, and none got in. */
bool http_check_accepting(void);

/* In place of http_listen, for a socket that a client has made. */
int http_take_listener(int fd, EndpointText *ret_bound, Error *error);
