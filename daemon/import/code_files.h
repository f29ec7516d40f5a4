/* The files that an import's frames are in. One gets a table and names only from a binary that is known to be the same.
 */
#pragma once

#include "base/interner.h"
#include "binary/debug_files.h"
#include "binary/names_builder.h"
#include "decode/unwind_table.h"
#include "model/stack.h"

/* The worker opens nothing itself. */
typedef struct CodeFileOpener {
    /*
     * Appends descriptors of what may be that file, or for the path "*" of all that the user has named. Returns how
     * many of them, from the first, the user vouches for.
     */
    size_t (*ask)(const char *path, const char *build_id, IntArray *fds);
} CodeFileOpener;

typedef struct ImportedFile {
    CodeFile file;
    char build_id[BUILD_ID_TEXT_SIZE]; /* or empty */
    uint64_t inode;                    /* or 0 */
    bool is_binary;                    /* and not a stand-in, or a part of the kernel */
    bool is_used;                      /* by some window */
    bool is_loaded_here;               /* a module that the running kernel has in the same place */
    bool was_sought, has_tried_table;
    NamesLevel tried_level;
    ElfFile *elf;
    UnwindTable *table;
    Buffer index;        /* of its names */
    NamesBuilder *given; /* or NULL: the names that the imported file itself has, at made-up offsets */
    Buffer sampled;      /* where its frames are, as dwarf_lines_add wants it */
} ImportedFile;

/* Set the first two members, and zero the rest. */
typedef struct CodeFiles {
    const CodeFileOpener *opener;
    int64_t recorded_ns; /* a file that was changed after this is not the one that ran */
    bool is_of_this_kernel;
    Interner keys;
    ARRAY(ImportedFile *) all;
} CodeFiles;

void code_files_release(CodeFiles *files);

/* The same one for equal arguments; NULL without memory. `ret_number` is its place in `all`, and may be NULL. */
ImportedFile *code_files_add(CodeFiles *files, FileKind kind, const char *path, const char *build_id, uint64_t inode,
                             uint32_t *ret_number);

/* NULL if its binary is not to be had. */
const UnwindTable *code_files_table(CodeFiles *files, ImportedFile *file);

void imported_file_mark(ImportedFile *file, uint32_t offset);

/* Gives it its names if possible, with lines around the marked offsets, and otherwise an index with its build id. */
void code_files_name(CodeFiles *files, ImportedFile *file, NamesLevel level);

/* Replaces `text` with one of the kernel's files, such as /proc/kallsyms. */
bool code_files_read(const CodeFiles *files, const char *path, Buffer *text);
