/* One ELF file, or the kernel's symbol list -> its name index. */
#pragma once

#include "binary/dwarf_lines.h"
#include "model/names.h"

/* Appends the index to `out`. Damage that leaves it incomplete is noted in `binary`. `wanted` may be NULL. */
int names_write(ElfFile *binary, DebugFinder *finder, NamesLevel level, const Buffer *wanted, Buffer *out,
                Error *error);

/*
 * Reads the text of /proc/kallsyms, which it changes. The index covers the kernel's own code, or with `loaded` all
 * other code: modules and BPF programs. -EPERM if the addresses are hidden.
 */
int names_write_kernel(char *kallsyms, bool loaded, const char *build_id, Buffer *out, Error *error);
