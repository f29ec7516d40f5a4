/* A sample's stack: from its call chain, and from its copy of the user stack through profd's own unwinder. */
#pragma once

#include "decode/unwinder.h"
#include "import/perf/sample.h"
#include "import/perf/tasks.h"

typedef struct PerfStacks {
    CodeResolver resolver;
    PerfKernel *kernel;
    const AddressSpace *space; /* of the sample at hand, or NULL */
    CodeFile *unknown, *truncated, *guest;
    size_t bare_addresses;
    bool has_chains, has_branch_calls;
    Stack stack;
} PerfStacks;

int perf_stacks_init(PerfStacks *stacks, PerfKernel *kernel);

/* Fills the stack. With `is_precise`, its address is exact, and its registers are from a little later. */
void perf_stacks_make(PerfStacks *stacks, const AddressSpace *space, const PerfSample *sample, uint16_t misc,
                      bool is_precise);
