/* Failures as answers to a request. Both take NULL for a client that is gone. */
#pragma once

#include "server/socket/connection.h"

/* The failure's code follows from `result`, a negative errno. */
void request_fail(Connection *connection, int result, const Error *error);
void request_fail_memory(Connection *connection);
