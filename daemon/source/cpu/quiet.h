/*
 * The cgroups that the quiet setting samples. A clock event on a cgroup runs only while one of its tasks does, and so
 * never wakes an idle CPU. The root cgroup cannot be one of them, since the idle tasks are in it.
 */
#pragma once

#include "source/scope.h"

/* Each takes two descriptors and a timer on every CPU. */
#define QUIET_MAX_CGROUPS 256

typedef struct QuietCgroups {
    IntArray fds;       /* none of them is inside another */
    uint64_t signature; /* the same for the same cgroups */
    bool lacks_root;    /* tasks that are directly in the root cgroup belong to the scope */
} QuietCgroups;

/* Fills a zeroed list: the scope's cgroups if that is all of it, and otherwise the root's children. */
int quiet_cgroups_find(const Scope *scope, QuietCgroups *cgroups, Error *error);
void quiet_cgroups_release(QuietCgroups *cgroups);
