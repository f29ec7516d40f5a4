/* Reads another process's memory through a small cache, in a worker. None of it can be trusted. */
#pragma once

#include "base/macros.h"

#define REMOTE_BLOCK_BYTES 1024
#define REMOTE_BLOCK_COUNT 64

/* Set the descriptor, and zero the rest but for the blocks. */
typedef struct RemoteMemory {
    int fd;      /* of /proc/PID/mem, or of a saved state: a file whose offsets are addresses */
    int failure; /* of the last failed read, until the user clears it: ESRCH if the process is gone, or EFAULT */
    uint64_t spent_bytes; /* the work so far: what was asked for, and the blocks that were fetched for it */
    uint64_t addresses[REMOTE_BLOCK_COUNT];
    uint8_t blocks[REMOTE_BLOCK_COUNT][REMOTE_BLOCK_BYTES];
} RemoteMemory;

/* What cannot be read is zeros. */
void remote_read(RemoteMemory *memory, uint64_t address, void *to, size_t size);

/* A little-endian number of up to 8 bytes. */
uint64_t remote_number(RemoteMemory *memory, uint64_t address, size_t size);

static inline uint64_t remote_word(RemoteMemory *memory, uint64_t address)
{
    return remote_number(memory, address, sizeof(uint64_t));
}

/* Up to its NUL, or as much as fits. Returns `to`. */
char *remote_text(RemoteMemory *memory, uint64_t address, char *to, size_t room);

/* For a large stretch, which would only flush the cache. Returns whether all of it could be read. */
bool remote_read_bulk(RemoteMemory *memory, uint64_t address, void *to, size_t size);

/* Forgets a failed read that the user can do without, but not the end of the process. Returns whether there was one. */
static inline bool remote_forgive(RemoteMemory *memory)
{
    bool has_failed = memory->failure;
    memory->failure = memory->failure == ESRCH ? ESRCH : 0;
    return has_failed;
}
