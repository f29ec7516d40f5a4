/* Turns the scheduler's records into samples and events, with the threads and the stacks that they refer to. */
#pragma once

#include "process/event_handler.h"

extern const EventHandlerKind wait_handler;
