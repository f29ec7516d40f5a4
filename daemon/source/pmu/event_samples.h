/* Knows the CPU events that are being sampled, and what each one's samples count for. */
#pragma once

#include "process/event_handler.h"

extern const EventHandlerKind event_sample_handler;
