/* profctl status: gathers the daemon's state into one JSON object, which export/status.c writes out. */
#pragma once

#include "server/gateway/service_gateway.h"
#include "server/reload.h"
#include "server/session/sessions.h"

/* The parts of the daemon that status tells of. */
typedef struct DaemonView {
    const Services *services;
    const Config *config;
    const Sessions *sessions;
    const ServiceGateway *gateway;
    const ReloadOutcomes *reloads;
} DaemonView;

void request_status(const DaemonView *daemon, Connection *connection, const Profd__Status *request);

/* Appends the problems that status lists for that user, but for those of the store's files. */
int status_list_problems(const DaemonView *daemon, uid_t reader, StringArray *problems);
