/* Has each runtime check the payload of its own events. */
#pragma once

#include "base/macros.h"
#include "bpf/runtimes.h"

/* The part of event_is_valid for EVENT_RUNTIME. The header's size is known to be sound. */
bool runtime_event_is_valid(const RecordHeader *event);
