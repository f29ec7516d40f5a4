/*
 * Looks for the debug files of builds whose frames a query could not name: in the debug directories, where one may
 * have been installed since, and then at the debuginfod servers. What it finds becomes a supplement, one at a time.
 */
#pragma once

#include "server/config.h"
#include "server/session.h"

typedef struct Seeker Seeker;

typedef enum SeekResult {
    SEEK_NOTHING,
    SEEK_FOUND,
    SEEK_GOES_ON, /* the waiter's patience has run out */
} SeekResult;

typedef struct SeekWaiter {
    void (*done)(struct SeekWaiter *waiter, SeekResult result);
    /* The rest is private. */
    struct SeekSearch *search;
} SeekWaiter;

/* NULL if out of memory. */
Seeker *seeker_new(const Services *services, const Config *config);

/* Call the first before the threads have finished their tasks, and the second after. Both take NULL. */
void seeker_stop(Seeker *seeker);
void seeker_free(Seeker *seeker);

/* Returns whether the waiter will be called, which is never before this returns. */
bool seeker_seek(Seeker *seeker, char *const *build_ids, size_t count, SeekWaiter *waiter);

/* The search goes on without it. */
void seeker_leave(SeekWaiter *waiter);
