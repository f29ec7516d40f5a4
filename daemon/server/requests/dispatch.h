/*
 * Passes each request to its file in this folder, with only the parts of the daemon that it uses.
 *
 * Every request ends in one answer on its connection. One that cannot answer at once begins an Operation
 * (socket/connection.h), through which it learns that the client has sent Stop or is gone.
 */
#pragma once

#include "server/gateway/service_gateway.h"
#include "server/reload.h"
#include "server/session/sessions.h"
#include "server/socket/clients.h"
#include "server/symbols/debug_file_finder.h"

/* Set the pointers, and zero the rest. */
typedef struct Dispatcher {
    const Services *services;
    const Config *config;
    Sessions *sessions;
    const Clients *clients;
    const ServiceGateway *gateway;
    const ReloadOutcomes *reloads;
    DebugFileFinder *debug_file_finder;
    size_t running_imports, running_pages;
} Dispatcher;

/* Checks the client's rights first. The descriptors came with the request, and stay the caller's. */
void dispatch_request(Dispatcher *dispatcher, Connection *connection, Profd__Request *request, const IntArray *fds);
