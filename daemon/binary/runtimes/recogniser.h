/* What a runtime supplies so that its ELF file is recognised, and what it can use for that. */
#pragma once

#include "binary/elf_file.h"
#include "bpf/runtimes.h"

typedef struct Recogniser {
    const char *symbol; /* which only this runtime defines */
    /* Fills in the facts other than the kind. They start out zeroed. 0 or -ENOMEM. */
    int (*read_facts)(ElfFile *binary, RuntimeFacts *facts);
    const char *section; /* in the place of a symbol, for files that may have none */
} Recogniser;

/* Gives each of `names` that the file defines, or else zeros. A name may be NULL. */
void runtime_find_symbols(const ElfFile *binary, const char *const *names, size_t count, GElf_Sym *ret);

/* Sets facts->loop to the interpreter's function and the parts that were moved out of it. 0 or -ENOMEM. */
int runtime_find_loop(ElfFile *binary, const GElf_Sym *symbol, RuntimeFacts *facts);

/* A number of up to 8 bytes in the file's data, or 0. */
uint64_t runtime_number_at(const ElfFile *binary, uint64_t address, size_t size);

/* Copies what follows the first occurrence of `prefix` in the file, as far as it is digits and dots. */
void runtime_find_version(const ElfFile *binary, const char *prefix, RuntimeFacts *facts);

/* A symbol's value for facts->symbols. */
uint32_t runtime_symbol_offset(const ElfFile *binary, const GElf_Sym *symbol);

/* Gives the facts a layout, and so marks the build as known. */
void runtime_set_layout(RuntimeFacts *facts, const void *layout, size_t size);
