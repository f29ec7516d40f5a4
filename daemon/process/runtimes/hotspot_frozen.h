/* The frozen frames of a virtual thread, which BPF has copied into a sample's tail (bpf/hotspot.h). */
#pragma once

#include "process/runtimes/machine.h"

/* Pushes them in the place of the return barrier, and goes on with the carrier's frame if that was all of them. */
GeneratedStep hotspot_step_frozen(const MachineVisit *visit, const GeneratedFrame *frame, Stack *stack);
