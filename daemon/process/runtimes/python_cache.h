/*
 * The code objects that BPF has told of, kept for the samples that follow.
 *
 * A code object belongs to no service until a sample uses it, and then to that sample's. When the cache is full, the
 * service that holds the most loses the code that it has used least recently. So with N services, each can count on an
 * Nth of the room, and any may use what the others leave.
 */
#pragma once

#include <sys/queue.h>

#include "bpf/runtimes.h"
#include "model/stack.h"

typedef struct PythonCache PythonCache;
typedef struct PythonShare PythonShare;

typedef struct PythonCodeKey {
    uint64_t key, uid;
} PythonCodeKey;

typedef struct PythonCode {
    PythonCodeKey key;
    const char *name, *source; /* the name is qualified */
    CodeFile *function;        /* NULL until the cache's user sets it. The cache gives its reference back */
    uint32_t minor, first_line, line_bytes;

    /* Private, but for the lines. */
    uint32_t bytes;
    uint64_t told_ns;
    PythonShare *share;
    TAILQ_ENTRY(PythonCode) link;
    uint8_t lines[]; /* the texts follow them */
} PythonCode;

/* NULL if out of memory. */
PythonCache *python_cache_new(size_t most_bytes);
void python_cache_free(PythonCache *cache);

/* Adds or replaces a code object, and may evict others. Returns whether it had to. */
bool python_cache_add(PythonCache *cache, const PythonCodeRecord *record);

/* NULL if it is not there. It stays until the next addition or expiry. */
PythonCode *python_cache_use(PythonCache *cache, PythonCodeKey key);

/* Whether it belongs to a service yet. That is given by its labeler_service_key. */
bool python_cache_is_assigned(const PythonCache *cache, const PythonCode *code);
void python_cache_assign(PythonCache *cache, PythonCode *code, uint64_t service);

/* Drops the code that BPF last told of before this time. */
void python_cache_expire(PythonCache *cache, uint64_t time_ns);
