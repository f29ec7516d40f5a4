/* The CPU events that are being sampled, and what each one's samples count for. */
#pragma once

#include "decode/event.h"
#include "decode/ibs.h"

typedef struct CpuEvent {
    EventType type;
    IbsUnit ibs_unit;
    bool has_errata;
} CpuEvent;

/* A zeroed one knows none. Windows point to its types. */
typedef struct CpuEvents {
    CpuEvent all[SAMPLE_MAX_EVENTS];
} CpuEvents;

void cpu_events_define(CpuEvents *events, const TypeEvent *definition);

/* Hands the sink a record's sample, which lacks only its type and its value, once for each type that it has. */
void cpu_events_add(const CpuEvents *events, const SampleRecord *record, Sample *sample, Sink *sink);
