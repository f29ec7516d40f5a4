/* Starting a helper program that will confine itself. */
#pragma once

#include "base/macros.h"

#define SPAWN_FD_COUNT 4

/* Its descriptors 0 to 3 are `fds`. It is in a session of its own, and no signal is blocked. */
int spawn_helper(const char *program, const char *const *arguments, char *const *environment,
                 const int fds[SPAWN_FD_COUNT], pid_t *ret_pid);
