/* Names, source lines and inlined calls of Go functions. */
#pragma once

#include "binary/go/pclntab.h"
#include "binary/names_builder.h"

void go_names_add(NamesBuilder *builder, const GoTable *table);

/* The size of what go_lines_add would read. */
uint64_t go_lines_size(const GoTable *table);

/* Unless `wanted` is NULL, only for the functions that reach into it. */
void go_lines_add(NamesBuilder *builder, const GoTable *table, const Buffer *wanted);
