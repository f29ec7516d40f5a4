/* Recognises a language runtime by a file's symbols. */
#pragma once

#include "binary/elf_file.h"
#include "bpf/runtimes.h"

/* Leaves `ret` zeroed for any other file. 0 or -ENOMEM. */
int runtime_facts_read(ElfFile *binary, RuntimeFacts *ret);
