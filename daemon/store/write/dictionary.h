/*
 * A segment's dictionaries, mirrored in memory so that the file needs no index on them. Adding inserts the rows, inside
 * the caller's transaction. Failures are the database's; after one, the mirror is wrong and must be released.
 */
#pragma once

#include "base/interner.h"
#include "model/profile/path_table.h"
#include "model/window/sink.h"
#include "store/format/database.h"
#include "store/write/numbering.h"

#define EVICTED_FILE_BITS (1 << 19)

typedef struct FileKey {
    FileId id;
    uint64_t repeat; /* 0, but for a later row with the identity of an earlier one */
} FileKey;

typedef struct LocationKey {
    uint32_t file, offset;
} LocationKey;

typedef struct KnownFile {
    uint32_t first_s, last_s; /* when it was seen */
    uint8_t level;            /* a NamesLevel */
    bool has_returned;
} KnownFile;

/* The part that eviction.h thins out. Its entries refer to each other by their indexes, and rows by their ids. */
typedef struct CodeMirror {
    Interner files, locations;
    PathTable stacks;
    ARRAY(KnownFile) known;
    Numbering file_ids, location_ids, stack_ids;
    uint32_t stored_stacks, stored_locations; /* the indexes from which they have no rows yet */
} CodeMirror;

int code_mirror_begin(CodeMirror *code);
void code_mirror_release(CodeMirror *code);
size_t code_mirror_memory(const CodeMirror *code);

typedef struct Dictionary {
    Database *database;
    Interner strings, functions, label_sets, series;
    CodeMirror code;
    Buffer new_locations; /* packed, until they are stored */
    Buffer scratch;

    uint64_t began_ns; /* or 0 */
    uint32_t now_s;    /* since then */
    size_t checked_bytes, evicted_bytes;
    uint8_t *evicted_files; /* a bit for each, by its hash; or NULL */
} Dictionary;

void dictionary_load(Dictionary *dictionary, Database *database);
void dictionary_release(Dictionary *dictionary);
size_t dictionary_memory(const Dictionary *dictionary);

/* Files count as seen at this monotonic time from now on. */
void dictionary_advance(Dictionary *dictionary, uint64_t time_ns);

/* So that it is known to have returned, if it does. */
void dictionary_mark_evicted(Dictionary *dictionary, const FileKey *file);

/* Names the file's locations again if `names` is better than what they have. Does nothing for an unknown file.
 * Nothing may have been added since the last flush. */
void dictionary_improve(Dictionary *dictionary, const CodeFile *file, const Names *names);

/* These take and return indexes, which hold until files are evicted. */
uint32_t dictionary_file(Dictionary *dictionary, const CodeFile *file, const Names *names);
uint32_t dictionary_location(Dictionary *dictionary, uint32_t file, const Names *names, uint32_t offset);
uint32_t dictionary_stack(Dictionary *dictionary, uint32_t parent, uint32_t location);

/* These return ids. */
uint32_t dictionary_stack_id(const Dictionary *dictionary, uint32_t stack);
uint32_t dictionary_series(Dictionary *dictionary, const ProfileType *type, Labels labels);

/* Inserts the locations and stacks that were added since the last call. */
void dictionary_flush(Dictionary *dictionary);
