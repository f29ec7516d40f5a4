/* Turns the GPU time that BPF has summed into samples, with the threads and the stacks that it refers to. */
#pragma once

#include "process/event_handler.h"

extern const EventHandlerKind gpu_time_handler;
