/* The Unix socket, and who may connect to it. */
#pragma once

#include <sys/socket.h>
#include <systemd/sd-event.h>

#include "base/error.h"

typedef struct Listener Listener;

/* Takes over `fd`, of a client that is root, profd's own user, or in the socket's group. */
typedef void (*ListenerAccept)(void *context, int fd, struct ucred peer);

/* Replaces a socket that a dead daemon left behind, and nothing else. */
int listener_open(sd_event *loop, const char *path, ListenerAccept accept, void *context, Listener **ret, Error *error);

/* Removes the socket. */
void listener_free(Listener *listener);
