/* What a collector's BPF objects have in common: one ring, the scope's marks, and the walker's pool. */
#pragma once

#include <bpf/libbpf.h>
#include <systemd/sd-event.h>

#include "bpf/settings.h"
#include "decode/event.h"
#include "source/scope.h"
#include "source/walker.h"

typedef struct Probes Probes;

/* All of it outlives the probes. */
typedef struct ProbesOptions {
    const Scope *scope;
    WalkerOptions walker;
    uint64_t ring_bytes;            /* wanted; it is rounded up, within limits */
    sd_event_io_handler_t on_ready; /* the ring wants to be drained */
    void (*on_record)(void *context, const Event *record);
    void *context;
} ProbesOptions;

/* On any thread, like probes_load. */
int probes_open(const ProbesOptions *options, Probes **ret, Error *error);

/* Has the loop watch the ring from now on. */
int probes_listen(Probes *probes, sd_event *loop);

/* After the objects. */
void probes_free(Probes *probes);

/* An opened skeleton whose programs include bpf/scope.h. */
typedef struct ProbeObject {
    struct bpf_object_skeleton *skeleton;
    SamplerSettings *settings;
    ScopeState *scope;
    uint64_t walk_max_ns;
} ProbeObject;

/* Opens the object, in place of any that an earlier call opened, and sets what is its own. */
typedef int (*ProbeOpen)(void *context, ProbeObject *ret);

/* Loads an object, and attaches none of its own programs. The first to load must be the last to be destroyed. */
int probes_load(Probes *probes, ProbeOpen open_object, void *context, Error *error);

/* Gives an object the scope's cgroups as they are now. */
void probes_set_cgroups(const Probes *probes, ScopeState *state);

/* Describes the failure of a step, such as "attach", with its fix. */
int probes_explain(Error *error, int code, const char *step);

/* Sums a number that starts `offset` bytes into the values of a per-CPU array with one entry. */
uint64_t probes_sum_over_cpus(const struct bpf_map *map, size_t offset);

/* Delivers the records so far. */
void probes_drain(Probes *probes);

/* NULL without the in-kernel walker. */
WalkPool *probes_pool(const Probes *probes);

/* The map of the programs that run Python (bpf/python.h). */
int probes_python_fd(const Probes *probes);

/* The kernel's memory for the ring and the maps, apart from the entries of those that grow. */
uint64_t probes_memory(const Probes *probes);

void probes_list_problems(const Probes *probes, StringArray *problems);
