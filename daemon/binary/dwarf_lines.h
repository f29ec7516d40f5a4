/* Source lines and inlined functions from DWARF. */
#pragma once

#include "binary/debug_files.h"
#include "binary/names_builder.h"

/* The size of the DWARF in `holder` that dwarf_lines_add would read, uncompressed; 0 if it has none. */
uint64_t dwarf_lines_size(const ElfFile *holder);

/* Byte n of a `wanted` says whether names are needed for any offset in the nth stretch of this length. */
#define WANTED_STRETCH_BYTES 256

bool wanted_reaches(const Buffer *wanted, uint32_t start, uint32_t end);

/*
 * Adds what the DWARF in `holder` says of `binary`; unless `wanted` is NULL, only the units that reach into it. Units
 * that cannot be read are noted as damage in `binary`.
 */
void dwarf_lines_add(NamesBuilder *builder, ElfFile *binary, ElfFile *holder, DebugFinder *finder,
                     const Buffer *wanted);
