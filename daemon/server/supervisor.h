/* Runs a profd-gateway, gives it connections to the daemon, and hears its reports. Nothing that it says is trusted. */
#pragma once

#include "base/endpoint.h"
#include "jobs/job.h"
#include "server/push_ledger.h"

typedef struct SupervisorOptions {
    sd_event *loop;
    JobUser user;
    PushLedger *ledger; /* or NULL */
    bool restarts;
    void (*accept)(void *context, int fd, pid_t pid); /* takes over the daemon's end of a connection */
    void (*changed)(void *context);                   /* or NULL. It became ready, or has ended; this may free it */
    void *context;
} SupervisorOptions;

/* Others only read its members. */
typedef struct Supervisor {
    SupervisorOptions options;
    Buffer setup;
    pid_t pid; /* 0 while none is running */
    bool is_ready;
    EndpointText address; /* once one has listened */
    Error failure;        /* why the last one ended */
    uint64_t restarts, started_ns;
    int64_t delay_ns;
    int control_fd;
    sd_event_source *control, *child, *timer;
} Supervisor;

/* Takes over the setup's bytes, which are parts of a GatewaySetup. */
int supervisor_start(const SupervisorOptions *options, Buffer *setup, Supervisor **ret, Error *error);

/* Waits, outside the event loop, until it is ready. */
int supervisor_await(Supervisor *supervisor, Error *error);

/* The first takes the last reports and ends the gateway, and the second starts it again. Both take NULL. */
void supervisor_suspend(Supervisor *supervisor);
void supervisor_resume(Supervisor *supervisor);

/* Likewise ends it. */
void supervisor_free(Supervisor *supervisor);
DEFINE_AUTO(Supervisor, supervisor_free);
