/* What a runtime supplies so that its ELF file is recognised, and what it can use for that. */
#pragma once

#include "binary/elf_file.h"
#include "bpf/runtimes.h"

typedef struct Recogniser {
    const char *symbol; /* which only this runtime defines */
    /* Fills in the facts other than the kind. They start out zeroed. 0 or -ENOMEM. NULL if there are none. */
    int (*read_facts)(ElfFile *binary, RuntimeFacts *facts);
} Recogniser;

/* Gives each of `names` that the file defines, or else zeros. A name may be NULL. */
void runtime_find_symbols(const ElfFile *binary, const char *const *names, size_t count, GElf_Sym *ret);

/* Sets facts->loop to the interpreter's function and the parts that were moved out of it. 0 or -ENOMEM. */
int runtime_find_loop(ElfFile *binary, const GElf_Sym *symbol, RuntimeFacts *facts);
