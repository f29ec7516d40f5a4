/* perf's side-band records -> events. They must have sample_id_all, and PERF_SAMPLE_TIME as the only sample type. */
#pragma once

#include <linux/perf_event.h>

#include "decode/event.h"

/* Appends the event that a record stands for, if any. A malformed record counts as lost ones. */
void perf_record_decode(const void *record, size_t size, Buffer *out);

static inline bool perf_counts_time(const struct perf_event_attr *attributes)
{
    return attributes->type == PERF_TYPE_SOFTWARE && attributes->config <= PERF_COUNT_SW_TASK_CLOCK;
}
