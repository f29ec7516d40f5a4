/*
 * Looks for the debug files of builds whose frames a query could not name: in the debug directories, where one may
 * have been installed since, and then at the debuginfod servers. What it finds becomes a symbol file, one at a time.
 */
#pragma once

#include "server/config/config.h"
#include "server/services.h"

typedef struct DebugFileFinder DebugFileFinder;

typedef enum DebugFileResult {
    DEBUG_FILE_NOTHING,
    DEBUG_FILE_FOUND,
    DEBUG_FILE_GOES_ON, /* the waiter has timed out */
} DebugFileResult;

typedef struct DebugFileWaiter {
    void (*done)(struct DebugFileWaiter *waiter, DebugFileResult result);
    /* The rest is private. */
    struct BuildSearch *search;
} DebugFileWaiter;

/* NULL if out of memory. */
DebugFileFinder *debug_file_finder_new(const Services *services, const Config *config);

/* Call the first before the threads have finished their tasks, and the second after. Both take NULL. */
void debug_file_finder_stop(DebugFileFinder *debug_file_finder);
void debug_file_finder_free(DebugFileFinder *debug_file_finder);

/* Returns whether the waiter will be called, which is never before this returns. */
bool debug_file_finder_search(DebugFileFinder *debug_file_finder, char *const *build_ids, size_t count,
                              DebugFileWaiter *waiter);

/* The search goes on without it. */
void debug_file_finder_leave(DebugFileWaiter *waiter);
