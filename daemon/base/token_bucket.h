/* A limit on a rate that allows a burst. */
#pragma once

#include "base/macros.h"

typedef struct TokenRate {
    uint32_t burst;
    uint64_t interval_ns; /* for each further token */
} TokenRate;

/* A zeroed one is full. */
typedef struct TokenBucket {
    uint64_t full_ns; /* when it will be full again */
} TokenBucket;

/* Whether there was a token, which is then used up. */
static inline bool token_bucket_take(TokenBucket *bucket, TokenRate rate, uint64_t now_ns)
{
    uint64_t full_ns = MAXIMUM(bucket->full_ns, now_ns) + rate.interval_ns;
    if (full_ns > now_ns + rate.burst * rate.interval_ns)
        return false;
    bucket->full_ns = full_ns;
    return true;
}
