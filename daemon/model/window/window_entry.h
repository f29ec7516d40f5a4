/* What a window sums its samples by, and the sums. */
#pragma once

#include "base/array.h"
#include "model/profile_type.h"

typedef struct WindowKey {
    const ProfileType *type;
    uint64_t process_start_ns;
    uint32_t pid, labels, stack, is_remainder;
} WindowKey;

typedef struct WindowEntry {
    WindowKey key;
    uint64_t value, samples, others;
} WindowEntry;

typedef ARRAY(WindowEntry) WindowEntries;
