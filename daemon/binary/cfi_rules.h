/*
 * Runs a frame description's instructions and turns each row into an UnwindRule. libdw can do this only for one
 * address at a time, starting over for each, which is quadratic in a function's rows.
 */
#pragma once

#include "binary/cfi.h"
#include "bpf/unwind.h"

typedef int (*CfiEmit)(void *context, uint32_t start, UnwindRule rule);

/* Emits rows in rising order, the first at the function's start. What cannot be expressed is UNWIND_UNKNOWN. */
int cfi_rules_run(const CfiFunction *function, CfiEmit emit, void *context);
