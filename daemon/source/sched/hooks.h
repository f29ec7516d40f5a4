/* Attaches and detaches the programs of bpf/sched.bpf.c that the kernel's events run. */
#pragma once

#include "jobs/pool.h"
#include "source/kernel/bpf_loader.h"

struct sched_bpf;

/* A zeroed one has none attached. */
typedef struct SchedHooks {
    IntArray link_fds;
    IntArray softirq_link_fd; /* one or none */
    uint64_t softirqs_seen, softirqs_seen_ns;
    struct bpf_link *kprobe;
} SchedHooks;

/* Before loading: leaves out the programs that the sources do not need, or that the kernel has no place for. */
void sched_hooks_choose(struct sched_bpf *bpf);

/* A resumed thread's hook may be missing, which `problem` then describes. */
int sched_hooks_attach(SchedHooks *hooks, struct sched_bpf *bpf, Error *problem, Error *error);

/* While attached: takes off the hook that names softirqs when there are too many, and tries it again later. */
void sched_hooks_poll(SchedHooks *hooks, struct sched_bpf *bpf, uint64_t now_ns);

/* A kprobe takes a tenth of a second to remove, which is left to a reader. */
void sched_hooks_detach(SchedHooks *hooks, Pool *readers);
