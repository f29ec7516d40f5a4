/* Makes the type cpu of the timers' samples, and in a recording an event of each too. */
#pragma once

#include "process/event_handler.h"

extern const EventHandlerKind cpu_sample_handler;
