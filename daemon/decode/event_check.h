/* The check of events that come from outside: from BPF, a worker or a capture. */
#pragma once

#include "decode/event.h"

/* Whether the `size` bytes at `event`, which is aligned, begin with a whole event that is safe to read. */
bool event_is_valid(const Event *event, size_t size);
