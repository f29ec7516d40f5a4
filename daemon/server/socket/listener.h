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

/* Takes the socket that a service manager has passed, if any. Call it before opening any descriptor. */
int listener_take_passed(int *ret_fd, Error *error);

/* Listens on a copy of such a descriptor. */
int listener_adopt(sd_event *loop, int fd, ListenerAccept accept, void *context, Listener **ret, Error *error);

/* For a profd that cannot start: tells those who wait on such a socket, who would otherwise have it started forever. */
void listener_turn_away(int fd, const Error *reason);

const char *listener_path(const Listener *listener);

/* Removes the socket, unless it was passed. */
void listener_free(Listener *listener);
