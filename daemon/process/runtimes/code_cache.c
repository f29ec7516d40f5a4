#include "process/runtimes/code_cache.h"

#include <assert.h>

#include "base/map.h"

/* Each eviction looks at them all. The code of further services stays unassigned. */
#define MAX_SHARES 1024

/* Of the file that stands for a code object's function, besides its copy of the texts. */
#define FUNCTION_BYTES 400

struct CodeShare {
    uint64_t service;
    size_t bytes;
    TAILQ_HEAD(, CachedCode) codes; /* the least recently used comes first */
};

struct CodeCache {
    size_t bytes, most_bytes;
    Map codes, shares;
    CodeShare unassigned;
};

CodeCache *code_cache_new(size_t most_bytes)
{
    CodeCache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->most_bytes = most_bytes;
    cache->codes = MAP_KEYED_BY(CodeKey);
    cache->shares = MAP_KEYED_BY(uint64_t);
    TAILQ_INIT(&cache->unassigned.codes);
    return cache;
}

static void join_share(CodeShare *share, CachedCode *code)
{
    code->share = share;
    share->bytes += code->bytes;
    TAILQ_INSERT_TAIL(&share->codes, code, link);
}

static void leave_share(CachedCode *code)
{
    assert(code->share->bytes >= code->bytes);
    code->share->bytes -= code->bytes;
    TAILQ_REMOVE(&code->share->codes, code, link);
}

/* It is no longer in the map. */
static void code_free(CodeCache *cache, CachedCode *code)
{
    leave_share(code);
    cache->bytes -= code->bytes;
    if (code->function)
        code->function->references--;
    free(code);
}

void code_cache_free(CodeCache *cache)
{
    if (!cache)
        return;
    MAP_EACH(CachedCode, code, &cache->codes)
        code_free(cache, code);
    MAP_EACH(CodeShare, share, &cache->shares)
        free(share);
    map_release(&cache->codes);
    map_release(&cache->shares);
    free(cache);
}

static CachedCode *code_new(const CodeDescription *description)
{
    size_t line_bytes = (size_t)(description->lines.end - description->lines.at);
    size_t name_size = strlen(description->name) + 1, source_size = strlen(description->source) + 1;
    size_t size = sizeof(CachedCode) + line_bytes + name_size + source_size;
    CachedCode *cached = malloc(size);
    if (!cached)
        return NULL;
    *cached = (CachedCode){.code = *description, .bytes = (uint32_t)(size + FUNCTION_BYTES + name_size + source_size)};

    if (line_bytes)
        memcpy(cached->copies, description->lines.at, line_bytes);
    cached->code.lines = cursor_over(cached->copies, line_bytes);
    cached->code.name = memcpy(cached->copies + line_bytes, description->name, name_size);
    cached->code.source = memcpy(cached->copies + line_bytes + name_size, description->source, source_size);
    return cached;
}

static void evict_from_largest_share(CodeCache *cache)
{
    CodeShare *largest = &cache->unassigned;
    MAP_EACH(CodeShare, share, &cache->shares)
        if (share->bytes > largest->bytes)
            largest = share;
    assert(!TAILQ_EMPTY(&largest->codes));
    code_free(cache, map_remove(&cache->codes, &TAILQ_FIRST(&largest->codes)->code.key));
}

bool code_cache_add(CodeCache *cache, const CodeDescription *description)
{
    CachedCode *known = map_remove(&cache->codes, &description->key);
    if (known)
        code_free(cache, known);

    AUTO(free) CachedCode *code = code_new(description);
    if (!code || map_put(&cache->codes, code) < 0)
        return false;
    cache->bytes += code->bytes;
    join_share(&cache->unassigned, TAKE(code));

    bool is_full = cache->bytes > cache->most_bytes;
    while (cache->bytes > cache->most_bytes)
        evict_from_largest_share(cache);
    return is_full;
}

CachedCode *code_cache_use(CodeCache *cache, CodeKey key)
{
    CachedCode *code = map_get(&cache->codes, &key);
    if (!code)
        return NULL;
    leave_share(code);
    join_share(code->share, code);
    return code;
}

bool code_cache_is_assigned(const CodeCache *cache, const CachedCode *code)
{
    return code->share != &cache->unassigned;
}

/* NULL if there is no room for another. */
static CodeShare *share_of(CodeCache *cache, uint64_t service)
{
    CodeShare *known = map_get(&cache->shares, &service);
    if (known || cache->shares.count >= MAX_SHARES)
        return known;

    AUTO(free) CodeShare *share = calloc(1, sizeof *share);
    if (!share)
        return NULL;
    share->service = service;
    TAILQ_INIT(&share->codes);
    if (map_put(&cache->shares, share) < 0)
        return NULL;
    return TAKE(share);
}

void code_cache_assign(CodeCache *cache, CachedCode *code, uint64_t service)
{
    CodeShare *share = share_of(cache, service);
    if (!share)
        return;
    leave_share(code);
    join_share(share, code);
}

typedef struct Expiry {
    CodeCache *cache;
    uint64_t time_ns;
} Expiry;

static bool drop_if_expired(void *object, void *context)
{
    CachedCode *cached = object;
    const Expiry *expiry = context;
    if (cached->code.sent_ns >= expiry->time_ns)
        return false;
    code_free(expiry->cache, cached);
    return true;
}

static bool drop_if_empty(void *object, UNUSED void *context)
{
    CodeShare *share = object;
    if (!TAILQ_EMPTY(&share->codes))
        return false;
    free(share);
    return true;
}

void code_cache_expire(CodeCache *cache, uint64_t time_ns)
{
    map_filter(&cache->codes, drop_if_expired, &(Expiry){cache, time_ns});
    map_filter(&cache->shares, drop_if_empty, NULL);
}
