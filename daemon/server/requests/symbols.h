/* profctl symbols add: keeps the names of a debug file in the store. */
#pragma once

#include "server/config/config.h"
#include "server/services.h"
#include "server/socket/connection.h"

/* `fds` has the file. */
void request_add_symbols(const Services *services, const Config *config, Connection *connection,
                         const Profd__AddSymbols *request, const IntArray *fds);
