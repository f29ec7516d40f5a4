/* Checks the sites that workers have found, and turns them into probes and their actions. */
#pragma once

#include "base/interner.h"
#include "source/uprobes/definition.h"
#include "source/uprobes/probe_specs.h"

typedef struct Plan {
    Placements placements;
    ARRAY(ProbeAction) actions;
    Interner subjects; /* their packed labels */
    bool has_family[FAMILY_COUNT];
} Plan;

void plan_release(Plan *plan);

/* Adds a worker's answer for a file of `size` bytes, which is the `index`th. A refusal is -ENOEXEC, and adds nothing.
 */
int plan_add(Plan *plan, const ProbedFile *file, uint32_t index, uint64_t size, const ProbeSpecs *probe_specs,
             Cursor answer, Error *error);

Labels plan_subject(const Plan *plan, uint32_t subject);
