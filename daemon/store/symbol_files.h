/*
 * Symbol files: name indexes of debug files that came after the samples, by build id. A query applies them as it reads,
 * so they serve every segment, and none is rewritten. Those that were added by hand stay; found ones are in the cache.
 */
#pragma once

#include <limits.h>

#include "base/array.h"
#include "model/names.h"

#define SYMBOL_FILES_MAX_ADDED 1000

typedef struct SymbolFile {
    char *build_id;
    int fd;
    Names *names; /* once it is used */
} SymbolFile;

typedef ARRAY(SymbolFile) SymbolFiles;

bool build_id_is_valid(const char *text);

/* The directory for a store's added symbol files, or for those that were found. */
void symbol_files_directory(const char *store, bool is_added, char ret[PATH_MAX]);

/* Gives a file without a name, which is in that directory, its place. -EMLINK if there are too many. */
int symbol_file_keep(const char *directory, const char *build_id, int fd);

/* Opens them without reading them. Any that cannot be opened is left out. */
void symbol_files_open(const char *store, SymbolFiles *symbol_files);
void symbol_files_release(SymbolFiles *symbol_files);

/* NULL if there is none, or it is damaged. */
const Names *symbol_files_find(SymbolFiles *symbol_files, const char *build_id);
