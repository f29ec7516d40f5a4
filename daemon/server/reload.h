/*
 * Reads the config again, and brings the running daemon in line with it: wholly, or after any failure not at all.
 * Recordings, clients and the store are not touched.
 */
#pragma once

#include "base/error.h"

typedef struct Server Server;

/* Others only read its members. */
typedef struct Reloads {
    uint64_t applied, failed;
    Error failure; /* of the last one */
    Error pending; /* names the settings that wait for a restart */
    bool is_due;   /* another was asked for during a handover */
} Reloads;

/* It is over when the service manager has been told READY=1, which after a change to collection is a little later. */
void reload_begin(Server *server);
