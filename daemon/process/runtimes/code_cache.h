/*
 * The code objects that BPF's readers have sent, kept for the samples that follow.
 *
 * A code object belongs to no service until a sample uses it, and then to that sample's. When the cache is full, the
 * service that holds the most loses the code that it has used least recently. So with N services, each can count on an
 * Nth of the room, and any may use what the others leave.
 */
#pragma once

#include <sys/queue.h>

#include "base/buffer.h"
#include "model/stack.h"
#include "process/runtimes/name_quota.h"

typedef struct CodeCache CodeCache;
typedef struct CodeShare CodeShare;

typedef struct CodeKey {
    uint64_t key; /* as in a frame of a sample's tail */
    uint32_t uid, runtime;
} CodeKey;

/* A code object as its runtime's module has decoded it. The cache copies what this points to. */
typedef struct CodeDescription {
    CodeKey key;
    uint64_t sent_ns;
    const char *name, *source; /* the name is qualified */
    uint32_t first_line;
    NameOrigin origin;
    uint32_t line_format; /* the runtime's own number for the encoding of the table */
    Cursor lines;         /* its table from positions to lines */
} CodeDescription;

typedef struct CachedCode {
    CodeDescription code;
    CodeFile *function; /* NULL until the cache's user sets it. The cache gives its reference back */

    /* The rest is private. */
    uint32_t bytes;
    CodeShare *share;
    TAILQ_ENTRY(CachedCode) link;
    uint8_t copies[]; /* of the table and the texts */
} CachedCode;

/* NULL if out of memory. */
CodeCache *code_cache_new(size_t most_bytes);
void code_cache_free(CodeCache *cache);

/* Adds or replaces a code object, and may evict others. Returns whether it had to. */
bool code_cache_add(CodeCache *cache, const CodeDescription *description);

/* NULL if it is not there. It stays until the next addition or expiry. */
CachedCode *code_cache_use(CodeCache *cache, CodeKey key);

/* Whether it belongs to a service yet. That is given by its labeler_service_key. */
bool code_cache_is_assigned(const CodeCache *cache, const CachedCode *code);
void code_cache_assign(CodeCache *cache, CachedCode *code, uint64_t service);

/* Drops the code that BPF last sent before this time. */
void code_cache_expire(CodeCache *cache, uint64_t time_ns);
