/* profctl delete: removes a recording, on the writer thread. */
#pragma once

#include "server/session/sessions.h"
#include "server/socket/connection.h"

void request_delete(const Sessions *sessions, Pool *writer, const char *store, Connection *connection,
                    const Profd__Delete *request);
