/* What a recording's summary says of its probes: what they cost, and what they cannot have seen. */
#pragma once

#include "source/uprobes/calibration.h"
#include "source/uprobes/plan.h"

void note_on_cost(const Plan *plan, UprobeCost cost, TrapCost traps, StringArray *notes);
void note_on_hits(const Plan *plan, const UprobeTotals *totals, StringArray *notes);
