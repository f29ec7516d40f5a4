/* What has been found in a process's perf map or jitdump file. */
#pragma once

#include "decode/runtimes/payload.h"
#include "model/jit_batch.h"

typedef enum JitFinding {
    JIT_NO_FILE,
    JIT_FOREIGN_FILE, /* another user owns it */
    JIT_PROCESS_GONE,
    JIT_UNCHANGED,
    JIT_CHANGED, /* a JitBatch and its entries follow, unless the worker has failed */
} JitFinding;

typedef struct JitEvent {
    RuntimeAnswer answer;
    uint32_t finding, own_pid; /* in the process's namespace */
    uint64_t inode, version;
    uint64_t changed_ns; /* when the file was last written, at the latest */
} JitEvent;

bool jit_event_is_valid(const RuntimeRecord *record);
