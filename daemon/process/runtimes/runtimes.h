/* All the runtimes' modules of one tracker. runtime.h explains the subsystem. */
#pragma once

#include "process/resolver.h"

/* NULL if out of memory. The resolver outlives it. */
Runtimes *runtimes_new(Resolver *resolver);
void runtimes_free(Runtimes *runtimes);

/* Like unwind_sample, with the frames that runtimes know of. */
UnwindOutcome runtimes_unwind(Runtimes *runtimes, Lookup *lookup, Stack *stack);

/* See RuntimeModule. */
void runtimes_ask(Runtimes *runtimes);
bool runtimes_feed(Runtimes *runtimes, const RuntimeRecord *record);
void runtimes_sweep(Runtimes *runtimes);
