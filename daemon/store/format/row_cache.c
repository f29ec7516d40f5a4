#include "store/format/row_cache.h"

#define MOST_BYTES (16 * MIB)
#define MOST_ROWS 200000

void row_cache_release(RowCache *cache)
{
    interner_release(&cache->keys);
    array_release(&cache->ends);
    buffer_release(&cache->bytes);
    *cache = (RowCache){0};
}

bool row_cache_get(const RowCache *cache, RowKey key, Cursor *ret)
{
    uint32_t index;
    if (!cache || !cache->ends.count || !interner_find(&cache->keys, &key, sizeof key, &index))
        return false;
    uint32_t start = index ? cache->ends.items[index - 1] : 0;
    *ret = cursor_over(buffer_text(&cache->bytes) + start, cache->ends.items[index] - start);
    return true;
}

void row_cache_put(RowCache *cache, RowKey key, const void *bytes, size_t size)
{
    if (!cache || size > MOST_BYTES)
        return;
    if (cache->bytes.size + size > MOST_BYTES || cache->ends.count == MOST_ROWS)
        row_cache_release(cache);

    uint32_t index;
    cache->keys.key_size = sizeof key;
    buffer_append(&cache->bytes, bytes, size);
    if (cache->bytes.failed || interner_add(&cache->keys, &key, sizeof key, &index) <= 0 ||
        ARRAY_PUSH(&cache->ends, (uint32_t)cache->bytes.size) < 0)
        row_cache_release(cache);
}
