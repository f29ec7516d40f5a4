/*
 * Keeps requests within a receiver's rate limit. Pyroscope charges the profiles of a request one by one, and stores
 * those before the one that it refuses. Each 429 therefore has some sent twice, and a request that is larger than the
 * limit's burst never gets through. So a backlog is sent no faster than the default limit allows, unless the host would
 * then fall behind, and a receiver that keeps refusing gets fewer profiles at a time.
 */
#pragma once

#include <stdint.h>

/* Times are of the monotonic clock. */
typedef struct PushPace {
    double bytes_per_second;
    uint64_t next_ns;      /* no request starts before this */
    uint64_t calm_ns;      /* a 429 before this is a repeated one */
    uint32_t max_profiles; /* in a request, or 0 for any number */
} PushPace;

/* `max_bytes` is the operator's limit on a request. */
PushPace push_pace_new(uint64_t max_bytes);

/* `covered_ns` is the time in which its samples were collected. */
void push_pace_on_request(PushPace *pace, uint64_t expanded_bytes, uint64_t covered_ns, uint64_t now_ns);

/* A request of that many profiles was answered with 429. */
void push_pace_on_overload(PushPace *pace, uint32_t profiles, uint64_t now_ns);

/* Doubles `max_profiles` if there has been no 429 for a while. */
void push_pace_recover(PushPace *pace, uint64_t now_ns);
