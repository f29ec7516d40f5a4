/* The event of the GPU source. */
#pragma once

#include "base/macros.h"
#include "bpf/gpu.h"
#include "bpf/record.h"

/* GPU time that came about between since_ns and the event's time. */
typedef struct ChargeEvent {
    RecordHeader header;
    GpuChargeKey key;
    uint64_t since_ns, spent_ns, one_in;
} ChargeEvent;

static inline bool charge_is_valid(const ChargeEvent *charge)
{
    return charge->header.size == sizeof *charge && charge->one_in;
}
