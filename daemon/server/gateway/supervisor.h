/* Runs a profd-gateway, gives it connections to the daemon, and hears its reports. Nothing that it says is trusted. */
#pragma once

#include "base/endpoint.h"
#include "jobs/job.h"
#include "server/gateway/push_progress.h"

typedef struct SupervisorOptions {
    sd_event *loop;
    JobUser user;
    PushProgress *progress;                           /* or NULL */
    bool restarts;                                    /* once it has been ready */
    void (*accept)(void *context, int fd, pid_t pid); /* takes over the daemon's end of a connection */
    void (*changed)(void *context);                   /* or NULL. It became ready, or has ended; this may free it */
    void *context;
    const int *listener; /* or NULL: a client's socket to serve on, for one that does not restart. It is not kept */
} SupervisorOptions;

/*
 * STARTING -> READY -> ENDING -> ENDED, and from there to STARTING again. A gateway may also end by itself at any time.
 *
 * ENDING: it has been killed, because it hung or was suspended, and may still hold its port.
 */
typedef enum GatewayState {
    GATEWAY_ENDED,
    GATEWAY_STARTING,
    GATEWAY_READY,
    GATEWAY_ENDING,
} GatewayState;

/* Others only read its members. */
typedef struct Supervisor {
    SupervisorOptions options;
    Buffer setup;
    GatewayState state;
    pid_t pid; /* 0 unless it is starting or ready */
    bool has_been_ready, is_suspended;
    EndpointText address; /* once one has listened */
    Error failure;        /* why the last one ended */
    uint64_t restarts, started_ns;
    int64_t delay_ns;
    int control_fd;
    sd_event_source *control, *child;
    sd_event_source *timer; /* for what is due in the state: readiness, a heartbeat, the exit, or the restart */
} Supervisor;

/* Takes over the setup's bytes, which are parts of a GatewaySetup. */
int supervisor_start(const SupervisorOptions *options, Buffer *setup, Supervisor **ret, Error *error);

/* Waits, before the event loop runs, until it is ready. */
int supervisor_await(Supervisor *supervisor, Error *error);

/* Ends the gateway for the time being. Unless its state is ENDED at once, `changed` tells when it is. */
void supervisor_suspend(Supervisor *supervisor);

/* Starts it again, once it has ended. Takes NULL. */
void supervisor_resume(Supervisor *supervisor);

/* Takes its last reports and kills it, without waiting. Takes NULL. */
void supervisor_free(Supervisor *supervisor);

/* The same after the event loop has ended. It waits a moment, so that the next profd finds the port free. */
void supervisor_shut_down(Supervisor *supervisor);
DEFINE_AUTO(Supervisor, supervisor_free);
