/* The pprof labels that BPF has copied into the tail of a Go program's sample. */
#pragma once

#include "bpf/runtimes.h"
#include "decode/event.h"

static inline bool sample_has_go_labels(const SampleRecord *sample)
{
    return sample->runtime == RUNTIME_GO && sample->runtime_frames;
}

/*
 * Appends them to a set of labels, sorted by name. Each name gets LABEL_PREFIX_OF_GO before it, so that none can pose
 * as one of profd's, and _ for each byte that a name cannot have.
 */
void go_labels_append(const SampleRecord *sample, Buffer *labels);
