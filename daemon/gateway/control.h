/* The gateway's line to the profd that started it. Any thread may use it. */
#pragma once

#include "base/error.h"
#include "gateway.pb-c.h"

#define CONTROL_FD 3

void control_ready(const char *address);
void control_fail(const Error *error);
void control_report(Profd__PushReport *report);

/* Returns a new connection to the daemon, which does not block; or -EBUSY. */
int control_connect(void);

void control_heartbeat(void);

/* Waits until the next heartbeat is due. False if the daemon is gone. */
bool control_await_heartbeat(void);
