/* Which C library a file has, and the places in one where stacks begin without its unwind data saying so. */
#pragma once

#include "binary/elf_file.h"
#include "bpf/unwind.h"

typedef enum CLibrary {
    C_LIBRARY_WITHIN, /* it needs none: it may be one, or be linked statically */
    C_LIBRARY_MUSL,
    C_LIBRARY_OTHER,
} CLibrary;

CLibrary c_library_of(const ElfFile *binary);

/* A stretch of code, as file offsets, whose rule overrides any other. */
typedef struct StackRoot {
    uint32_t start, end;
    UnwindRule rule;
    const char *name; /* or NULL if the file's symbols and bounds serve */
} StackRoot;

/* Of musl's threads, and of the fibers of glibc's makecontext. */
typedef struct StackRoots {
    StackRoot items[3];
    size_t count;
} StackRoots;

StackRoots c_library_find_roots(const ElfFile *binary);
