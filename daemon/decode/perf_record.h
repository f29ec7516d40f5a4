/* perf's side-band records -> events. They must have sample_id_all, and PERF_SAMPLE_TIME as the only sample type. */
#pragma once

#include "decode/event.h"

/* Appends the event that a record stands for, if any. A malformed record counts as lost ones. */
void perf_record_decode(const void *record, size_t size, Buffer *out);
