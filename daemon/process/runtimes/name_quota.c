#include "process/runtimes/name_quota.h"

#include <assert.h>

#include "base/clock.h"
#include "base/interner.h"
#include "base/map.h"

/* What a segment spends on a function besides its texts: the rows of a file, a function and two strings. */
#define ROW_BYTES 128

#define MAX_SERVICES 1024

/* The names are kept in two generations, and the older is dropped when the newer has this age or this many. */
#define GENERATION_NS (24 * NS_PER_HOUR)
#define GENERATION_NAMES 131072

typedef struct BucketSize {
    uint64_t burst_bytes, bytes_per_second;
} BucketSize;

/*
 * The burst for files holds about 16,000 functions, which is more than a large application is sampled in. The two rates
 * together come to 120 MB in 30 days, a ninth of the default store.
 */
static const BucketSize bucket_sizes[][NAME_ORIGIN_COUNT] = {
    [QUOTA_OF_HISTORY] = {[NAME_FROM_FILE] = {4 * MIB, 32}, [NAME_GENERATED] = {64 * KIB, 16}},
    [QUOTA_OF_RECORDING] = {[NAME_FROM_FILE] = {8 * MIB, 1024}, [NAME_GENERATED] = {4 * MIB, 1024}},
};

typedef struct ServiceBuckets {
    uint64_t service;
    uint64_t full_at_ns[NAME_ORIGIN_COUNT]; /* when each bucket will have refilled */
    bool was_exceeded;
} ServiceBuckets;

struct NameQuota {
    QuotaKind kind;
    Interner newer, older;
    uint64_t newer_since_ns;
    Map services;
    ServiceBuckets overflow; /* shared by the services that have no room in the map */
    uint64_t pruned_ns;
};

NameQuota *name_quota_new(QuotaKind kind)
{
    NameQuota *quota = malloc(sizeof *quota);
    if (!quota)
        return NULL;
    *quota = (NameQuota){.kind = kind,
                         .newer = INTERNER_OF(uint64_t),
                         .older = INTERNER_OF(uint64_t),
                         .services = MAP_KEYED_BY(uint64_t)};
    return quota;
}

void name_quota_free(NameQuota *quota)
{
    if (!quota)
        return;
    MAP_EACH(ServiceBuckets, buckets, &quota->services)
        free(buckets);
    map_release(&quota->services);
    interner_release(&quota->newer);
    interner_release(&quota->older);
    free(quota);
}

/* Without memory the name is only paid for again. */
static void remember(NameQuota *quota, uint64_t hash)
{
    uint32_t id;
    (void)interner_add(&quota->newer, &hash, sizeof hash, &id);
}

bool name_quota_knows(NameQuota *quota, uint64_t hash)
{
    uint32_t id;
    if (interner_find(&quota->newer, &hash, sizeof hash, &id))
        return true;
    if (!interner_find(&quota->older, &hash, sizeof hash, &id))
        return false;
    if (quota->newer.count < GENERATION_NAMES)
        remember(quota, hash);
    return true;
}

static void age_names(NameQuota *quota, uint64_t now_ns)
{
    if (quota->newer.count < GENERATION_NAMES && now_ns < quota->newer_since_ns + GENERATION_NS)
        return;
    interner_release(&quota->older);
    quota->older = quota->newer;
    quota->newer = INTERNER_OF(uint64_t);
    quota->newer_since_ns = now_ns;
}

static bool drop_if_full(void *object, void *context)
{
    ServiceBuckets *buckets = object;
    const uint64_t *now_ns = context;
    for (NameOrigin origin = 0; origin < NAME_ORIGIN_COUNT; origin++)
        if (buckets->full_at_ns[origin] > *now_ns)
            return false;
    free(buckets);
    return true;
}

static ServiceBuckets *buckets_of(NameQuota *quota, uint64_t service, uint64_t now_ns)
{
    if (now_ns >= quota->pruned_ns + NS_PER_S) {
        map_filter(&quota->services, drop_if_full, &now_ns);
        quota->pruned_ns = now_ns;
    }
    ServiceBuckets *known = map_get(&quota->services, &service);
    if (known)
        return known;
    if (quota->services.count >= MAX_SERVICES)
        return &quota->overflow;

    AUTO(free) ServiceBuckets *added = calloc(1, sizeof *added);
    if (!added)
        return &quota->overflow;
    added->service = service;
    if (map_put(&quota->services, added) < 0)
        return &quota->overflow;
    return TAKE(added);
}

static uint64_t refill_ns(const BucketSize *size, uint64_t bytes)
{
    return bytes * NS_PER_S / size->bytes_per_second;
}

QuotaVerdict name_quota_charge(NameQuota *quota, const NewName *name, uint64_t now_ns)
{
    assert(name->origin < NAME_ORIGIN_COUNT);
    const BucketSize *size = &bucket_sizes[quota->kind][name->origin];
    ServiceBuckets *buckets = buckets_of(quota, name->service, now_ns);
    uint64_t full_at_ns = MAXIMUM(buckets->full_at_ns[name->origin], now_ns);
    full_at_ns += refill_ns(size, ROW_BYTES + name->text_bytes);
    if (full_at_ns - now_ns > refill_ns(size, size->burst_bytes)) {
        QuotaVerdict verdict = buckets->was_exceeded ? QUOTA_EXCEEDED : QUOTA_JUST_EXCEEDED;
        buckets->was_exceeded = true;
        return verdict;
    }
    buckets->full_at_ns[name->origin] = full_at_ns;
    age_names(quota, now_ns);
    remember(quota, name->hash);
    return QUOTA_GRANTED;
}
