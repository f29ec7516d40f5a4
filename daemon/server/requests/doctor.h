/* profctl doctor: checks the machine at once, the store's place on a reader thread, and its segments in a worker. */
#pragma once

#include "server/requests/status.h"

void request_doctor(const DaemonView *daemon, Connection *connection, const Profd__Doctor *request);
