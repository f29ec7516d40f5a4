/* Keeps the name indexes that were made from DWARF on disk, since those take seconds to make. It is safe to delete. */
#pragma once

#include "jobs/pool.h"
#include "model/stack.h"

typedef struct IndexCache {
    const char *directory; /* NULL for no cache */
    uint64_t most_bytes;
} IndexCache;

typedef struct IndexLookup IndexLookup;

/* Takes over the index, which is NULL if none is kept. */
typedef void (*IndexLookupDone)(void *context, Names *names);

/* Looks for a file's index on a reader thread, and calls back later. NULL if there is no cache, or no memory. */
IndexLookup *index_cache_look_up(Pool *readers, const IndexCache *cache, const FileId *id, IndexLookupDone done,
                                 void *context);

/* There will be no callback. Takes NULL. */
void index_lookup_cancel(IndexLookup *lookup);

/* Takes over an unnamed file in the cache's directory, keeps it, and drops the least recently used ones past the limit.
 */
void index_cache_save(Pool *readers, const IndexCache *cache, const FileId *id, int *fd);

/* Applies the limit now. */
void index_cache_prune(const IndexCache *cache);
