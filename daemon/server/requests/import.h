/* profctl import: makes a recording of a file or a folder that another tool wrote. */
#pragma once

#include "server/services.h"
#include "server/socket/connection.h"

/* `fds` has a file and perhaps a socket for questions, or for a folder only the socket. It keeps `*running` counted. */
void request_import(const Services *services, const char *store, size_t *running, Connection *connection,
                    const Profd__Import *request, const IntArray *fds);
