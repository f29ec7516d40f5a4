/* What the programs of processes.bpf.c have in common. */
#pragma once

enum {
    SCRATCH_OF_FAULT,
    SCRATCH_OF_PROGRAM,
    SCRATCH_COUNT,
};

#include "bpf/process_records.h"
#include "bpf/sample.h"
#include "bpf/scope.h"

/* See RING_PARTS. */
#define STACK_PARTS 8
#define SCAN_PARTS 10
#define RECORD_PARTS 14

/* What a hook costs beside the part of it that is timed. */
#define FAULT_HOOK_NS 20

ProcessTotals totals = {0};

static __always_inline __u64 new_stack_id(void)
{
    return __sync_fetch_and_add(&totals.stack_ids, 1) + 1;
}
