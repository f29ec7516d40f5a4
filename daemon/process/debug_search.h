/* Answers a worker that asks for debug files, by looking where distributions and build systems put them. */
#pragma once

#include "base/array.h"
#include "jobs/contract.h"
#include "jobs/pool.h"

typedef struct DebugSearch {
    const StringArray *directories; /* such as /usr/lib/debug; they outlive the pool */
    const char *binary_path;
    uint32_t task; /* the binary's path is in this task's root; 0 for profd's */
    uid_t owner;
} DebugSearch;

/* Searches on a reader thread, sends the answer, and closes `answer_fd`. */
void debug_search_start(Pool *readers, const DebugSearch *search, const JobQuestion *question, int answer_fd);

/* The first file in the directories that has the name of this build id, which is valid; or -1. It may block. */
int debug_search_by_id(const StringArray *directories, const char *build_id);
