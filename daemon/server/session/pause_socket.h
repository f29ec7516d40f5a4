/* The socket on which a recorded program pauses and resumes its recording. client/profd.h has the other end. */
#pragma once

#include <systemd/sd-event.h>

#include "base/error.h"
#include "model/window/pauses.h"

/* Others only read its members. */
typedef struct PauseSocket {
    int fd;
    Pauses *pauses;
    uint64_t read_ns; /* what was sent before this is in the pauses */
    bool is_past_limit;
    sd_event_source *readable, *changed;
    uint64_t told_ns;
    void (*on_change)(void *context);
    void *context;
} PauseSocket;

/* Copies the descriptor. `on_change` is called from the loop, soon after a change, and at most 100 times a second. */
int pause_socket_open(sd_event *loop, int fd, Pauses *pauses, void (*on_change)(void *context), void *context,
                      PauseSocket **ret, Error *error);
void pause_socket_free(PauseSocket *control);

void pause_socket_read(PauseSocket *control);
