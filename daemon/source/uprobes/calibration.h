/* Two probes in a few bytes of profd's own, which show that probes work here and what the kernel's traps cost. */
#pragma once

#include "source/uprobes/definition.h"

/* The time of a hit, without that of its actions. Both are 0 if profd may not run the code. */
typedef struct TrapCost {
    uint64_t emulated_ns, stepped_ns;
} TrapCost;

/* Appends its file, last, and its probes. */
int calibration_prepare(Placements *placements, IntArray *file_fds);

/* On a thread that has the probes. */
TrapCost calibration_run(int file_fd);
