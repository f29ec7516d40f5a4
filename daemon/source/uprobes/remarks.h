/* What a recording's summary says of its probes: what they cost, and what they cannot have seen. */
#pragma once

#include "source/uprobes/plan.h"
#include "source/uprobes/trial.h"

void remark_on_cost(const Plan *plan, UprobeCost cost, TrapCost traps, StringArray *remarks);
void remark_on_hits(const Plan *plan, const UprobeTotals *totals, StringArray *remarks);
