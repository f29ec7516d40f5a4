/*
 * Gives waiting time its labels reason, blocker and waited_for. They depend on the names of functions, which may come
 * after the samples, and totals are apportioned without regard to them. So a window keeps each sample's WaitBlame
 * beside its stack, and a snapshot turns the two into labels.
 */
#pragma once

#include "base/interner.h"
#include "model/window/sink.h"
#include "model/window/window_entry.h"

/* `holder_stack` is the id of the blame's, if it has one. */
int blames_add(Interner *blames, const WaitBlame *blame, uint32_t holder_stack, uint32_t *ret_id);

/* Those of a window. */
typedef struct WaitTables {
    const Interner *blames, *stacks;
    const WindowFiles *files;
} WaitTables;

/* Moves each entry that has a blame to a label set with those labels. 0 or -ENOMEM. */
int wait_labels_apply(const WaitTables *tables, WindowEntries *entries, Interner *label_sets);
