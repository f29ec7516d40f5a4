/* One ELF file -> its unwind table, in the format of bpf/unwind.h. */
#pragma once

#include "binary/debug_files.h"

/* Appends the table to `out`. Damage that leaves it incomplete is noted in `binary`. */
int table_write(ElfFile *binary, DebugFinder *finder, Buffer *out, Error *error);
