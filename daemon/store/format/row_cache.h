/*
 * Rows of a store's dictionaries that have been read lately. Label sets share most of their strings, and one answer may
 * read a segment's series many times. A committed row never changes. Without memory it only forgets.
 */
#pragma once

#include "base/buffer.h"
#include "base/interner.h"

typedef enum CachedTable {
    CACHED_STRING,
    CACHED_SERIES,
} CachedTable;

typedef struct RowKey {
    uint32_t segment;
    CachedTable table;
    uint64_t id;
} RowKey;

/* A zeroed one is empty. */
typedef struct RowCache {
    Interner keys;
    ARRAY(uint32_t) ends; /* for each key, in the bytes */
    Buffer bytes;
} RowCache;

void row_cache_release(RowCache *cache);

/* The bytes last until the next row is put. A NULL cache has nothing, and keeps nothing. */
bool row_cache_get(const RowCache *cache, RowKey key, Cursor *ret);
void row_cache_put(RowCache *cache, RowKey key, const void *bytes, size_t size);
