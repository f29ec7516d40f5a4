/* Which CPUs are sampled. Sampling interrupts a CPU, which is what an operator who isolates one wants to prevent. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"
#include "source/kernel/cpus.h"

typedef struct CpuMask {
    uint64_t words[CPUS_MAX / 64];
} CpuMask;

typedef enum CpuChoiceKind {
    CPUS_AUTO, /* all but those that are isolated or nohz_full */
    CPUS_ALL,
    CPUS_LISTED,
} CpuChoiceKind;

/* A zeroed one is CPUS_AUTO. Equal choices have equal bytes. */
typedef struct CpuChoice {
    CpuChoiceKind kind;
    CpuMask listed;
} CpuChoice;

/* Takes "auto", "all", or a list such as "0-3,8". */
int cpu_choice_parse(const char *text, CpuChoice *ret, Error *error);

/* The CPUs to sample, as the machine is set up now. It may have bits for CPUs that do not exist. */
CpuMask cpu_choice_resolve(const CpuChoice *choice, const char *sysfs);

bool cpu_mask_has(const CpuMask *mask, int cpu);

/* Appends those of `cpus`, which are in order, that the mask lacks, as in "2-3,8". */
void cpu_mask_describe_missing(const CpuMask *mask, const IntArray *cpus, Buffer *out);
