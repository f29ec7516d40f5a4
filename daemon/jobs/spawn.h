/* Starting a helper program that will confine itself. */
#pragma once

#include <systemd/sd-event.h>

#include "base/macros.h"

#define SPAWN_FD_COUNT 4

/* Its descriptors 0 to 3 are `fds`. It is in a session of its own, and no signal is blocked. */
int spawn_helper(const char *program, const char *const *arguments, char *const *environment,
                 const int fds[SPAWN_FD_COUNT], pid_t *ret_pid);

/* Has the loop tell of a helper's exit, and reap it. If that fails, the helper is killed. */
int spawn_watch(sd_event *loop, pid_t pid, sd_event_child_handler_t on_exit, void *context, sd_event_source **ret);

/* Reaps a helper that has been killed, unless that takes longer than `timeout_ns`. Not for the running loop. */
void spawn_reap(pid_t pid, int64_t timeout_ns);
