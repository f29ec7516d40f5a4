/* Attaching BPF programs to tracepoints, and taking them off again. */
#pragma once

#include <bpf/libbpf.h>

#include "base/array.h"
#include "jobs/pool.h"

/* Appends the link's descriptor. A tp_btf program has its own tracepoint, and takes NULL. */
int links_attach(IntArray *link_fds, const struct bpf_program *program, const char *tracepoint);

/* The last comes first. */
void links_detach(IntArray *link_fds);

/* Removing a kprobe takes a tenth of a second, so a reader thread does it. It takes NULL. */
void link_destroy_later(struct bpf_link *link, Pool *readers);

bool kernel_has_kprobes(void);
