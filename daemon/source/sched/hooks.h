/* Attaches and detaches the programs of bpf/sched.bpf.c that the kernel's events run. */
#pragma once

#include "jobs/pool.h"
#include "source/kernel/bpf_loader.h"

struct sched_bpf;

/* A zeroed one has none attached. */
typedef struct SchedHooks {
    IntArray common_fds, switch_fds;
    struct bpf_link *kprobe;
} SchedHooks;

/* Before loading: leaves out the programs that the sources do not need, or that the kernel has no place for. */
void sched_hooks_choose(struct sched_bpf *bpf);

/* Those that run in both modes. */
int sched_hooks_attach_common(SchedHooks *hooks, struct sched_bpf *bpf, Error *error);

/* Those of SWITCHES_ALL. A resumed thread's hook may be missing, which `problem` then describes. */
int sched_hooks_attach_switches(SchedHooks *hooks, struct sched_bpf *bpf, Error *problem, Error *error);

/* A kprobe takes a tenth of a second to remove, which is left to a reader. The second detaches all. */
void sched_hooks_detach_switches(SchedHooks *hooks, Pool *readers);
void sched_hooks_detach(SchedHooks *hooks, Pool *readers);
