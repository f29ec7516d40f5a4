/* Keeps a store's history within its age and its size. Recordings are neither counted nor touched. */
#pragma once

#include "base/error.h"
#include "base/interner.h"

#define RETENTION_LEAST_BYTES (16 * MIB)

/* 0 is no limit. */
typedef struct Retention {
    int64_t age_ns;
    uint64_t bytes;
} Retention;

/* How the size is shared out: what the open segment may grow to, and what the cache of names may hold. */
uint64_t retention_segment_bytes(Retention retention);
uint64_t retention_cache_bytes(Retention retention);

/* The stretch of time that one segment covers at most, which divides a day. */
int64_t retention_segment_ns(Retention retention);

typedef struct Segment Segment;

typedef struct RetentionPass {
    Retention limits;
    const char *directory;
    Segment *open;               /* the segment that is being written, or NULL */
    int64_t wall_ns, trusted_ns; /* ages count from the second */
    Interner *thinned; /* the names of segments that need not be looked at for that again; kept between passes */
    bool may_put_off;
} RetentionPass;

/* Thins and deletes segments, leaving room for the open one to grow. Failures are logged. Returns false if it has
 * put off deleting, since thinning failed for a reason that may pass. */
bool retention_apply(const RetentionPass *pass);
