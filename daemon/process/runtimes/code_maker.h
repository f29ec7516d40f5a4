/* Tells which runtime has made a process's generated code, by the files that the process has mapped. */
#pragma once

#include "process/runtimes/runtime.h"

typedef struct CodeMaker {
    RuntimeKind kind;
    bool (*is_its_file)(const char *path);
    bool has_recogniser; /* the file's contents count too, and not only its name */
} CodeMaker;

typedef enum MakerVerdict {
    MAKER_IS_ANOTHER,
    MAKER_IS_THIS,
    MAKER_IS_AWAITED, /* the lookup's must_retry is set */
} MakerVerdict;

typedef struct MakersFile {
    const CodeFile *file;
    uint64_t base; /* the address that its offsets count from */
} MakersFile;

/* For an address in generated code. The mapping keeps the verdict, and BPF no longer walks it if it is this runtime's.
 */
MakerVerdict code_maker_check(const CodeMaker *maker, Lookup *lookup, uint64_t address);

/* Finds the runtime's file, which is loaded before it makes any code. Only one with a recogniser fills in `ret`. */
MakerVerdict code_maker_find_file(const CodeMaker *maker, Lookup *lookup, MakersFile *ret);
