/* Every request that a worker answers from the store. It first waits until the open windows are stored. */
#pragma once

#include "server/session/sessions.h"
#include "server/socket/clients.h"
#include "server/symbols/debug_file_finder.h"

/* It fills in the request's defaults. `fds` may have a socket on which the client gives out files to write. */
void request_query(const Sessions *sessions, const Clients *clients, DebugFileFinder *finder, Connection *connection,
                   Profd__Request *request, const IntArray *fds);
