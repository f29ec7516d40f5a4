/* The other files that describe a binary. A worker cannot open files, so it asks a DebugFinder for candidates. */
#pragma once

#include "binary/elf_file.h"

typedef struct DebugFinder {
    /*
     * Appends descriptors of files that may have this build id or this name. Either may be empty. A * at the name's
     * start stands for the name of the binary's own file.
     */
    void (*find)(struct DebugFinder *finder, const char *build_id, const char *name, IntArray *fds);
} DebugFinder;

/* Each returns NULL where there is none. A candidate counts only if its build id or checksum is the expected one. */

/* The separate debug file that the build id or .gnu_debuglink names. */
ElfFile *debug_file_find(ElfFile *binary, DebugFinder *finder);

/* The file into which dwz moved the shared part of `holder`'s DWARF. */
ElfFile *debug_file_find_shared(ElfFile *holder, DebugFinder *finder);

/* MiniDebugInfo: the symbols compressed into .gnu_debugdata. */
ElfFile *debug_file_unpack_mini(ElfFile *binary);

/* Readies a debug file, or a binary with its symbols, to be read without the binary that ran. */
int debug_file_stand_alone(ElfFile *file, Error *error);
