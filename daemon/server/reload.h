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
 * Until the last of these, the server's config and its session are untouched. A failure restarts the old gateway.
 */
#pragma once

#include "base/error.h"

typedef struct Server Server;
typedef struct Reload Reload;

/* Others only read its members. */
typedef struct Reloads {
    uint64_t applied, failed;
    Error failure;   /* of the last one */
    Error pending;   /* names the settings that wait for a restart */
    Reload *current; /* or NULL */
    bool is_due;     /* another was asked for during that */
} Reloads;

/* It is over when the service manager has been told READY=1. */
void reload_begin(Server *server);

/* To be called when a gateway of the service has become ready, or has ended. The context is the server. */
void reload_notice_gateway(void *context);

/* For a server that is stopping. It must not exit while there is still a current reload. */
void reload_abandon(Server *server);
