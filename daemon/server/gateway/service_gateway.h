/* The gateway that the config asks for, with what outlasts its restarts and reloads. */
#pragma once

#include "server/config/config.h"
#include "server/gateway/supervisor.h"
#include "server/services.h"
#include "server/socket/clients.h"

/* Set the first group of members, and zero the rest. */
typedef struct ServiceGateway {
    const Services *services;
    const Config *config;
    Clients *clients;
    void (*on_changed)(void *context); /* a gateway that was launched here has become ready, or has ended */
    void *context;

    Supervisor *supervisor;      /* NULL without http and push */
    PushProgress *push_progress; /* NULL until push is first set */
    Buffer token;                /* that HTTP clients must show, or empty */
} ServiceGateway;

/* Starts the first one, and waits until it is ready. Call it before the event loop runs. */
int service_gateway_start(ServiceGateway *gateway, Error *error);

/*
 * Launches a gateway for `config`, which does not replace the current one yet. It takes over the setup's bytes. For
 * an empty setup it launches none, and leaves `*ret` alone.
 */
int service_gateway_launch(ServiceGateway *gateway, const Config *config, Buffer *setup, Supervisor **ret,
                           Error *error);

/* Takes over `next`, which may be NULL, and the token's bytes. */
void service_gateway_replace(ServiceGateway *gateway, Supervisor *next, Buffer *token);

/* Tells the log where it serves HTTP, if it does. */
void service_gateway_log(const ServiceGateway *gateway);

/* Call the first after the event loop has ended, and the second after the writer thread has. */
void service_gateway_shut_down(ServiceGateway *gateway);
void service_gateway_release(ServiceGateway *gateway);
