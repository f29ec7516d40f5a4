/* What sets AMD's IBS apart from other CPU events: its period, its errata, and a sample's many metrics. */
#pragma once

#include "decode/event.h"
#include "decode/ibs.h"

/* In cycles. A fixed period gives every sample the same weight, and a busy core about the wanted rate. */
uint64_t ibs_period_for(uint32_t frequency_hz);

/* Of this machine's CPU. */
bool ibs_cpu_has_errata(void);

/* Hands the sink a sample, which lacks only its type and its value, once for each metric that the record has. */
void ibs_add_samples(IbsUnit unit, bool has_errata, const SampleRecord *record, Sample sample, Sink *sink);
