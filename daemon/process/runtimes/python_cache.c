#include "process/runtimes/python_cache.h"

#include <assert.h>

#include "base/map.h"
#include "decode/python_code.h"

/* Each eviction looks at them all. The code of further services stays unassigned. */
#define MAX_SHARES 1024

/* Of the file that stands for a code object's function, besides its copy of the texts. */
#define FUNCTION_BYTES 400

struct PythonShare {
    uint64_t service;
    size_t bytes;
    TAILQ_HEAD(, PythonCode) codes; /* the least recently used comes first */
};

struct PythonCache {
    size_t bytes, most_bytes;
    Map codes, shares;
    PythonShare unassigned;
};

PythonCache *python_cache_new(size_t most_bytes)
{
    PythonCache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->most_bytes = most_bytes;
    cache->codes = MAP_KEYED_BY(PythonCodeKey);
    cache->shares = MAP_KEYED_BY(uint64_t);
    TAILQ_INIT(&cache->unassigned.codes);
    return cache;
}

static void join_share(PythonShare *share, PythonCode *code)
{
    code->share = share;
    share->bytes += code->bytes;
    TAILQ_INSERT_TAIL(&share->codes, code, link);
}

static void leave_share(PythonCode *code)
{
    assert(code->share->bytes >= code->bytes);
    code->share->bytes -= code->bytes;
    TAILQ_REMOVE(&code->share->codes, code, link);
}

/* It is no longer in the map. */
static void code_free(PythonCache *cache, PythonCode *code)
{
    leave_share(code);
    cache->bytes -= code->bytes;
    if (code->function)
        code->function->references--;
    free(code);
}

void python_cache_free(PythonCache *cache)
{
    if (!cache)
        return;
    MAP_EACH(PythonCode, code, &cache->codes)
        code_free(cache, code);
    MAP_EACH(PythonShare, share, &cache->shares)
        free(share);
    map_release(&cache->codes);
    map_release(&cache->shares);
    free(cache);
}

static PythonCode *code_new(const PythonCodeRecord *record)
{
    SCOPED(buffer_release) Buffer bare_name = {0}, source = {0}, module = {0}, name = {0};
    python_text_decode(&record->name, &bare_name);
    python_text_decode(&record->source, &source);
    python_text_decode(&record->module, &module);
    python_name_qualify(buffer_text(&bare_name), buffer_text(&source), buffer_text(&module), &name);
    if (bare_name.failed || source.failed || module.failed || name.failed)
        return NULL;

    size_t text_bytes = name.size + 1 + source.size + 1;
    size_t size = sizeof(PythonCode) + record->line_bytes + text_bytes;
    PythonCode *code = malloc(size);
    if (!code)
        return NULL;
    char *name_copy = (char *)code->lines + record->line_bytes;
    char *source_copy = name_copy + name.size + 1;
    *code = (PythonCode){.key = {record->key, record->uid},
                         .name = name_copy,
                         .source = source_copy,
                         .minor = record->minor,
                         .first_line = record->first_line,
                         .line_bytes = record->line_bytes,
                         .bytes = (uint32_t)(size + FUNCTION_BYTES + text_bytes),
                         .told_ns = record->header.time_ns};
    memcpy(code->lines, record->lines, record->line_bytes);
    memcpy(name_copy, buffer_text(&name), name.size + 1);
    memcpy(source_copy, buffer_text(&source), source.size + 1);
    return code;
}

static void evict_from_largest_share(PythonCache *cache)
{
    PythonShare *largest = &cache->unassigned;
    MAP_EACH(PythonShare, share, &cache->shares)
        if (share->bytes > largest->bytes)
            largest = share;
    assert(!TAILQ_EMPTY(&largest->codes));
    code_free(cache, map_remove(&cache->codes, &TAILQ_FIRST(&largest->codes)->key));
}

bool python_cache_add(PythonCache *cache, const PythonCodeRecord *record)
{
    PythonCode *known = map_remove(&cache->codes, &(PythonCodeKey){record->key, record->uid});
    if (known)
        code_free(cache, known);

    AUTO(free) PythonCode *code = code_new(record);
    if (!code || map_put(&cache->codes, code) < 0)
        return false;
    cache->bytes += code->bytes;
    join_share(&cache->unassigned, TAKE(code));

    bool is_full = cache->bytes > cache->most_bytes;
    while (cache->bytes > cache->most_bytes)
        evict_from_largest_share(cache);
    return is_full;
}

PythonCode *python_cache_use(PythonCache *cache, PythonCodeKey key)
{
    PythonCode *code = map_get(&cache->codes, &key);
    if (!code)
        return NULL;
    leave_share(code);
    join_share(code->share, code);
    return code;
}

bool python_cache_is_assigned(const PythonCache *cache, const PythonCode *code)
{
    return code->share != &cache->unassigned;
}

/* NULL if there is no room for another. */
static PythonShare *share_of(PythonCache *cache, uint64_t service)
{
    PythonShare *known = map_get(&cache->shares, &service);
    if (known || cache->shares.count >= MAX_SHARES)
        return known;

    AUTO(free) PythonShare *share = calloc(1, sizeof *share);
    if (!share)
        return NULL;
    share->service = service;
    TAILQ_INIT(&share->codes);
    if (map_put(&cache->shares, share) < 0)
        return NULL;
    return TAKE(share);
}

void python_cache_assign(PythonCache *cache, PythonCode *code, uint64_t service)
{
    PythonShare *share = share_of(cache, service);
    if (!share)
        return;
    leave_share(code);
    join_share(share, code);
}

typedef struct Expiry {
    PythonCache *cache;
    uint64_t time_ns;
} Expiry;

static bool drop_if_expired(void *object, void *context)
{
    PythonCode *code = object;
    const Expiry *expiry = context;
    if (code->told_ns >= expiry->time_ns)
        return false;
    code_free(expiry->cache, code);
    return true;
}

static bool drop_if_empty(void *object, UNUSED void *context)
{
    PythonShare *share = object;
    if (!TAILQ_EMPTY(&share->codes))
        return false;
    free(share);
    return true;
}

void python_cache_expire(PythonCache *cache, uint64_t time_ns)
{
    map_filter(&cache->codes, drop_if_expired, &(Expiry){cache, time_ns});
    map_filter(&cache->shares, drop_if_empty, NULL);
}
