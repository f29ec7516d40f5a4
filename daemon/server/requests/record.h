/* profctl record: a session of its own, with its own scope and rate, that lasts while its client wants it. */
#pragma once

#include "server/session/sessions.h"
#include "server/socket/connection.h"

/* `fds` has the cgroups, then the files to probe, and last the socket for pausing, if there is one. */
void request_record(Sessions *sessions, Connection *connection, const Profd__Record *request, const IntArray *fds);
