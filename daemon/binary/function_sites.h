/*
 * Where a function is entered and left. A site is given only in code that decodes from its first byte to its last, and
 * whose own jumps all land on those instructions.
 */
#pragma once

#include "binary/function_table.h"
#include "bpf/sites.h"

typedef ARRAY(Site) Sites;

/* A function: its clones, and the parts that may be reached without a direct jump. */
typedef struct ProbedFunction {
    FunctionSymbols entries, parts;
} ProbedFunction;

void function_release(ProbedFunction *function);

/* Appends the sites that a probe spec of this kind asks for. A refusal is -ENOEXEC, and the error continues "it". */
int function_sites_find(const FunctionTable *table, const ProbedFunction *function, ProbeSpecKind kind, Sites *sites,
                        Error *error);
