/* Divides the room for label sets in the history among the services. */
#pragma once

#include "model/window/window.h"

typedef struct Allowance Allowance;

/* A zeroed one is ready. */
typedef struct LabelBudget {
    Interner keys; /* hashes, of the identities that have been admitted and of the owners of shares */
    ARRAY(Allowance) allowances;
    uint64_t swept_ns;
    uint32_t round; /* counts the snapshots */
} LabelBudget;

void label_budget_release(LabelBudget *budget);

/* Folds what is past a share. A snapshot with events or tracks, as of a recording, stays as it is. 0, or -ENOMEM and
 * nothing is folded. */
int label_budget_apply(LabelBudget *budget, Window *snapshot, uint64_t now_ns);
