/* Recognises a language runtime by a file's symbols. */
#pragma once

#include "binary/elf_file.h"
#include "bpf/runtimes.h"

/* Leaves `ret` zeroed for any other file. 0 or -ENOMEM. */
int runtime_facts_read(ElfFile *binary, RuntimeFacts *ret);

/* For the recognisers: each of `names` that the file defines, or else zeros. */
void runtime_find_symbols(const ElfFile *binary, const char *const *names, size_t count, GElf_Sym *ret);

int cpython_read_facts(ElfFile *binary, RuntimeFacts *facts);
