/* Reads from a running HotSpot what is at some addresses: how to leave the frame, and its methods' names. */
#pragma once

#include "bpf/runtimes.h"
#include "decode/runtime_events.h"
#include "jobs/inquiry.h"

typedef struct JvmQuestion {
    uint64_t key;
    JvmStamp stamp; /* if it still holds, the place is not read again */
} JvmQuestion;

/*
 * `last` is the last answer, or has only the program. `symbols` are the addresses of each HotSpotSymbol. An answer that
 * grows large or slow leaves out the later questions, which can be put again.
 */
Inquiry *jvm_places_new(const JvmEvent *last, const uint64_t *symbols, const JvmQuestion *questions, size_t count);

extern const InquiryMethods jvm_places_methods;
