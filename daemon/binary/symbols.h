/* Functions from ELF symbol tables, from the PLT, and, without names, from unwind data. */
#pragma once

#include "binary/elf_file.h"
#include "binary/names_builder.h"

/* Adds the functions in `holder`'s .symtab and .dynsym. `holder` is `binary` itself or a debug file of it. */
void symbols_add_tables(NamesBuilder *builder, ElfFile *binary, ElfFile *holder);

/* Adds "memcpy@plt" and its like. */
void symbols_add_plt(NamesBuilder *builder, ElfFile *binary);

/* Adds the function of the C library at which a fiber's stack begins, which a stripped file does not name. */
void symbols_add_roots(NamesBuilder *builder, const ElfFile *binary);

/* Adds the bounds of every function that has unwind data. `debug` may be NULL. */
void symbols_add_bounds(NamesBuilder *builder, ElfFile *binary, ElfFile *debug);

/* Adds the bounds of the functions that can be told in the code that is left. */
void symbols_add_derived(NamesBuilder *builder, ElfFile *binary);
