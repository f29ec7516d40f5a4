/* Keeps the name indexes that were made from DWARF on disk, since those take seconds to make. It is safe to delete. */
#pragma once

#include "jobs/pool.h"
#include "model/stack.h"

typedef struct IndexCache {
    const char *directory; /* NULL for no cache */
    uint64_t most_bytes;
} IndexCache;

/* The kept index of a file, or NULL. */
Names *index_cache_load(const IndexCache *cache, const FileId *id);

/* Takes over an unnamed file in the cache's directory, keeps it, and drops the least recently used ones past the limit.
 */
void index_cache_save(Pool *readers, const IndexCache *cache, const FileId *id, int *fd);

/* Applies the limit now. */
void index_cache_prune(const IndexCache *cache);
