/* Keeps the names of users current: when /etc/passwd changes, a reader thread reads it again. */
#pragma once

#include "jobs/pool.h"

typedef struct UserWatch UserWatch;

/* It does not read the file now. NULL if out of memory. */
UserWatch *user_watch_new(sd_event *loop, Pool *readers);

/* Before the pool is freed. Takes NULL. */
void user_watch_free(UserWatch *watch);
