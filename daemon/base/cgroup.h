/* Finding a cgroup by the path that a user gives. */
#pragma once

#include "base/error.h"

/* Opens a cgroup v2 directory, given by its place in the file system or by its path as /proc/PID/cgroup shows it. */
int cgroup_open(const char *path, Error *error);

/* Whether `fd` is a directory of the v2 hierarchy. */
bool cgroup_is_unified(int fd);

bool cgroup_is_removed(int fd);
