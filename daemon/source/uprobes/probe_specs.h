/* What each source wants probed in a file, and what the probes then do. */
#pragma once

#include "bpf/uprobes.h"
#include "source/source.h"

typedef struct ProbeSpec {
    const char *name;
    ProbeSpecKind kind;
    ProbeAction entry; /* for a timed function and the marks, it lacks the subject */
} ProbeSpec;

typedef ARRAY(ProbeSpec) ProbeSpecs;

/* Appends them. The names are the file's own, or constants. */
int probe_specs_list(const ProbedFile *file, SourceSet sources, ProbeSpecs *probe_specs);

/* A file is an allocator if it has malloc. Elsewhere operator new calls that one, whose probes see it. */
bool probe_spec_is_malloc(const ProbeSpec *probe_spec);
