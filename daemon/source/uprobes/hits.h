/* Takes the hits of uprobes to the program that each belongs to, and makes the profiles of calls and allocations. */
#pragma once

#include "process/event_handler.h"

extern const EventHandlerKind hit_handler;
