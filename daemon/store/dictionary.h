/*
 * A segment's dictionaries, mirrored in memory so that the file needs no index on them. Adding inserts the rows, inside
 * the caller's transaction. Failures are the database's; after one, the mirror is wrong and must be released.
 */
#pragma once

#include "base/interner.h"
#include "model/path_table.h"
#include "model/sink.h"
#include "store/database.h"

typedef struct Dictionary {
    Database *database;
    Interner strings, files, functions, locations, label_sets, series;
    PathTable stacks;
    IdArray file_names; /* each file's NamesLevel */
    uint32_t stored_stacks, stored_locations;
    Buffer new_locations; /* packed, until they are stored */
    Buffer scratch;
} Dictionary;

void dictionary_load(Dictionary *dictionary, Database *database);
void dictionary_release(Dictionary *dictionary);
size_t dictionary_memory(const Dictionary *dictionary);

/* Names the file's locations again if `names` is better than what they have. Does nothing for an unknown file.
 * Nothing may have been added since the last flush. */
void dictionary_improve(Dictionary *dictionary, const CodeFile *file, const Names *names);

/* These return ids. */
uint32_t dictionary_file(Dictionary *dictionary, const CodeFile *file, const Names *names);
uint32_t dictionary_location(Dictionary *dictionary, uint32_t file, const Names *names, uint32_t offset);
uint32_t dictionary_stack(Dictionary *dictionary, uint32_t parent, uint32_t location);
uint32_t dictionary_series(Dictionary *dictionary, const ProfileType *type, Labels labels);

/* Inserts the locations and stacks that were added since the last call. */
void dictionary_flush(Dictionary *dictionary);
