/* A file's functions by name, and the bounds of its code by address. */
#pragma once

#include "binary/debug_files.h"

typedef struct CodeRange {
    uint64_t address, size;
} CodeRange;

typedef struct FunctionSymbol {
    const char *name;
    CodeRange code; /* its size may be 0 */
    bool is_indirect, is_global;
} FunctionSymbol;

typedef ARRAY(FunctionSymbol) FunctionSymbols;

typedef struct FunctionTable {
    ElfFile *binary, *debug; /* it owns the second, which may be NULL */
    FunctionSymbols symbols;
    ARRAY(CodeRange) bounds; /* sorted; from the symbols, and from unwind data */
    bool is_go;
} FunctionTable;

/* Fills a table that has only its binary. With a finder, a file without a full symbol table gets its debug file's. */
int function_table_read(FunctionTable *table, DebugFinder *finder);
void function_table_release(FunctionTable *table);

/* The function or the part that holds an address; its size is 0 if that is unknown. */
CodeRange function_table_bounds(const FunctionTable *table, uint64_t address);

/* Whether the loader fills the pointer at `slot` with the function of this name. */
bool function_table_slot_is(const FunctionTable *table, uint64_t slot, const char *name);

/*
 * Appends the functions that a user's name stands for, with all their overloads and clones, to `entries`, and the parts
 * that a compiler has moved out of them to `parts`. A few similar names go to `similar`.
 */
int function_table_match(const FunctionTable *table, const char *name, FunctionSymbols *entries, FunctionSymbols *parts,
                         Buffer *similar);
