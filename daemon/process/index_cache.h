/* Keeps the name indexes that were made from DWARF on disk, since those take seconds to make. It is safe to delete. */
#pragma once

#include "jobs/pool.h"
#include "model/stack.h"

#define INDEX_CACHE_MAX_BYTES (256 * MIB)

/* The kept index of a file, or NULL. `directory` may be NULL, for no cache. */
Names *index_cache_load(const char *directory, const FileId *id);

/* Takes over an unnamed file in `directory`, keeps it, and drops the least recently used ones past the limit. */
void index_cache_save(Pool *readers, const char *directory, const FileId *id, int *fd);
