/* Keeps a store's history within its age and its size. Recordings are neither counted nor touched. */
#pragma once

#include "base/error.h"

#define RETENTION_LEAST_BYTES (2 * MIB)

/* 0 is no limit. */
typedef struct Retention {
    int64_t age_ns;
    uint64_t bytes;
} Retention;
