/* The BPF map that holds the in-kernel walker's pool, shared by a collector's sources. */
#pragma once

#include "process/walk_pool.h"

typedef enum UnwindMode {
    UNWIND_MODE_AUTO,
    UNWIND_MODE_COPY,
    UNWIND_MODE_BOTH, /* every sample has a full copy beside its walk, for comparing the two in a capture */
} UnwindMode;

typedef struct WalkerOptions {
    UnwindMode mode;
    uint64_t pool_bytes; /* a power of two */
} WalkerOptions;

typedef struct Walker {
    int map_fd;
    bool copies_always;
    WalkPool pool;
} Walker;

int walker_open(WalkerOptions options, Walker **ret);
void walker_free(Walker *walker);
