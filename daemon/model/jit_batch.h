/* What a worker has read from a perf map or a jitdump file: a JitBatch, and then its entries in the file's order. */
#pragma once

#include "base/macros.h"

typedef struct JitPosition {
    uint64_t offset;
    uint64_t mark; /* a hash of what precedes it, which tells a file that was written anew */
} JitPosition;

typedef struct JitBatch {
    JitPosition next;
    uint32_t has_restarted, has_more;
} JitBatch;

typedef struct JitEntry {
    uint64_t start, end;
    uint64_t time_ns; /* or 0 if the file does not say */
    uint32_t line;
    uint32_t size; /* of the entry, a multiple of 8 */
    char texts[];  /* the function's name and its source, each ending in NUL */
} JitEntry;

static inline const char *jit_entry_source(const JitEntry *entry)
{
    return entry->texts + strlen(entry->texts) + 1;
}
