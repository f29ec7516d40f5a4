/* A package of split DWARF (BINARY.dwp): the sections of all its .dwo files joined, and an index of their parts. */
#pragma once

#include "binary/debug_files.h"

typedef struct DwarfPackage DwarfPackage;

/* NULL if the binary has none. */
DwarfPackage *dwarf_package_find(DebugFinder *finder);
void dwarf_package_free(DwarfPackage *package);

/* The package's file, which until the next call looks like the .dwo file of the unit with this id; or NULL. */
ElfFile *dwarf_package_select(DwarfPackage *package, uint64_t id);
