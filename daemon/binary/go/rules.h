/* Unwind rules for Go functions, from how much each has pushed at each instruction. */
#pragma once

#include "binary/cfi_rules.h"
#include "binary/go/pclntab.h"

/* Where the function's rules and name begin. A signal handler returns to the first byte of one of them. */
uint32_t go_function_start(const GoFunction *function);

/* Emits rows in rising order, the first at go_function_start. */
int go_rules_run(const GoTable *table, const GoFunction *function, CfiEmit emit, void *context);
