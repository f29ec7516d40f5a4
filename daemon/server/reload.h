/*
 * Reads the config again, and brings the running daemon in line with it: wholly, or after any failure not at all.
 * Recordings, clients and the store are not touched, and the event loop waits for none of the steps:
 *
 *     READING            a thread reads the config, and the files of tokens and keys that it names
 *     LOADING            if collection changes, a thread loads the BPF programs of the next session
 *     ENDING_GATEWAY     if the gateway changes, the old one is ended, since the new one may want its port
 *     STARTING_GATEWAY   until the new one is ready
 *     HANDING_OVER       the new settings hold, and the old session stores its last window
 *
 * Until the last of these, the daemon's config and its session are untouched. A failure restarts the old gateway.
 */
#pragma once

#include "server/gateway/service_gateway.h"
#include "server/session/sessions.h"
#include "server/socket/clients.h"

typedef struct Reload Reload;

typedef struct ReloadOutcomes {
    uint64_t applied, failed;
    Error failure; /* of the last one */
    Error pending; /* names the settings that wait for a restart */
} ReloadOutcomes;

/* Set the first group of members, and zero the rest. */
typedef struct Reloader {
    Config *config;
    Pool *readers;
    Sessions *sessions;
    ServiceGateway *gateway;
    const Clients *clients;
    void (*on_stopped)(void *context); /* a reload that outlasted reloader_stop has ended */
    void *context;

    ReloadOutcomes outcomes;
    Reload *current; /* or NULL */
    bool is_due;     /* another was asked for during that */
    bool is_stopped;
} Reloader;

/* The reload is over when the service manager has been told READY=1. */
void reloader_begin(Reloader *reloader);

/* Tells the service manager that the config holds, and whether the last reload failed. */
void reloader_announce_ready(const Reloader *reloader);

/* To be called when a gateway of the service has become ready, or has ended. */
void reloader_notice_gateway(Reloader *reloader);

/* For a daemon that is stopping. It must not exit while there is still a current reload. */
void reloader_stop(Reloader *reloader);
