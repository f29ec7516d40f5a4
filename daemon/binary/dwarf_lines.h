/* Source lines and inlined functions from DWARF. */
#pragma once

#include "binary/debug_files.h"
#include "binary/names_builder.h"

/* The size of the DWARF in `holder` that dwarf_lines_add would read, uncompressed; 0 if it has none. */
uint64_t dwarf_lines_size(const ElfFile *holder);

/* Adds what the DWARF in `holder` says of `binary`. Units that cannot be read are noted as damage in `binary`. */
void dwarf_lines_add(NamesBuilder *builder, ElfFile *binary, ElfFile *holder, DebugFinder *finder);
