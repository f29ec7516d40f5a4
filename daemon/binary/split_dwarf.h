/*
 * Split DWARF (-gsplit-dwarf). The binary keeps the lines and a skeleton of each unit. The functions and their inlined
 * calls are in a .dwo file for each unit, or in one package, BINARY.dwp, and give their addresses as indices into a
 * table in the binary.
 *
 * libdw joins the two only if it may open files by itself, which a worker may not, and Debian 12's knows no packages.
 * So it is given each split unit alone, and the addresses are resolved here.
 */
#pragma once

#include <elfutils/libdw.h>

#include "binary/debug_files.h"

typedef struct AddressRange {
    uint64_t low, high;
} AddressRange;

typedef ARRAY(AddressRange) AddressRanges;

/* Reads one unit at a time. */
typedef struct SplitDwarf SplitDwarf;

/* `holder` has the skeletons. It and `finder`, which may be NULL, outlive the result. NULL if out of memory. */
SplitDwarf *split_dwarf_new(ElfFile *holder, DebugFinder *finder);
void split_dwarf_free(SplitDwarf *split);
DEFINE_AUTO(SplitDwarf, split_dwarf_free);

/* Closes the last unit, and opens the one with this skeleton's id. False if this is no skeleton, or it is not found. */
bool split_dwarf_open_unit(SplitDwarf *split, Dwarf_Die *skeleton, Dwarf_Die *ret_unit);

/* Appends the addresses of the code of a DIE in the open unit. 0 or -ENOMEM. */
int split_dwarf_ranges(const SplitDwarf *split, Dwarf_Die *die, AddressRanges *out);
