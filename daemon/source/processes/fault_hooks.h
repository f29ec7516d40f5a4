/* Attaches the programs of bpf/touches.h that this kernel can run. */
#pragma once

#include "jobs/pool.h"
#include "source/kernel/bpf_loader.h"

struct processes_bpf;

/* A zeroed one has none. */
typedef struct FaultHooks {
    IntArray link_fds;
    struct bpf_link *huge_link; /* NULL in a kernel without kprobes or without huge pages */
} FaultHooks;

/* Before the object is loaded. */
void fault_hooks_choose(struct processes_bpf *bpf, bool are_wanted);

/* It may be called again, after CPUs have come online. */
int fault_hooks_attach(FaultHooks *hooks, struct processes_bpf *bpf, Error *error);
void fault_hooks_detach(FaultHooks *hooks, Pool *readers);
