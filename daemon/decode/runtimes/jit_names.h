/*
 * The names of one process's generated code, over time. A perf map has no times, so an entry is only known to have come
 * between two readings. An address that changed its name between them has none for that while.
 */
#pragma once

#include "base/array.h"
#include "model/jit_batch.h"

/* A zeroed one is empty. */
typedef struct JitNames {
    void *live; /* a tree */
    ARRAY(struct JitCode *) replaced;
    uint64_t replaced_until_ns;  /* when the last of those ended, at the latest */
    uint64_t forgotten_until_ns; /* likewise, for those that are no longer kept */
    size_t bytes;
} JitNames;

void jit_names_release(JitNames *names);

/* Adds code that came to be between the two times, in place of what it overlaps. 0 or -ENOMEM. */
int jit_names_add(JitNames *names, const JitEntry *entry, uint64_t earliest_ns, uint64_t latest_ns);

/* NULL if there is none, or it is not sure which. */
const JitEntry *jit_names_find(const JitNames *names, uint64_t address, uint64_t time_ns);

/* Forgets code that was replaced before this time. */
void jit_names_forget(JitNames *names, uint64_t time_ns);
