/* Takes batches from the daemon's outbox to the receiver, in order, and reports each step of the cursor. */
#pragma once

#include "base/error.h"
#include "gateway.pb-c.h"

/* Pushes on a thread of its own, until the process ends. The setup has to last. */
int pusher_start(Profd__GatewaySetup *setup, Error *error);
