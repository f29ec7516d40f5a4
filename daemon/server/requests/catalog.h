/* The lists of what this machine can count, whatever the store has. */
#pragma once

#include "server/socket/connection.h"

/* Whether it asks for such a list. Queries answer all others. */
bool request_is_for_catalog(const Profd__List *request);

void request_catalog(const char *sysfs, Connection *connection, const Profd__List *request);
