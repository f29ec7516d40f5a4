/* Attaches and detaches the programs of bpf/sched.bpf.c that the kernel's events run. */
#pragma once

#include "jobs/pool.h"
#include "source/probes.h"

struct sched_bpf;

/* A zeroed one has none attached. */
typedef struct SchedHooks {
    IntArray link_fds;
    struct bpf_link *kprobe;
} SchedHooks;

/* Before loading: leaves out the programs that the sources do not need, or that the kernel has no place for. */
void sched_hooks_choose(struct sched_bpf *bpf);

/* A resumed thread's hook may be missing, which `problem` then describes. */
int sched_hooks_attach(SchedHooks *hooks, struct sched_bpf *bpf, Error *problem, Error *error);

/* A kprobe takes a tenth of a second to remove, which is left to a reader. */
void sched_hooks_detach(SchedHooks *hooks, Pool *readers);
