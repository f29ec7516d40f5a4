/*
 * A store for a worker to read after it has lost the right to open files. Its files are opened first, read-only and
 * unparsed, and SQLite's own file calls are then answered from those descriptors. One for each process.
 */
#pragma once

#include "store/database.h"

typedef struct SealedStore SealedStore;

int sealed_open(const char *path, SealedStore **ret, Error *error);
void sealed_free(SealedStore *store);
DEFINE_AUTO(SealedStore, sealed_free);

bool sealed_is_one_file(const SealedStore *store);
size_t sealed_count(const SealedStore *store);
const char *sealed_path(const SealedStore *store, size_t index);

/* Whether any reader of it has met damage so far. */
bool sealed_is_damaged(const SealedStore *store, size_t index);

/* Whether it was copied while open, and without its log. */
bool sealed_lacks_log(const SealedStore *store, size_t index);

/* Connects to a segment and begins a read transaction. `*ret` is NULL for a file that is still empty. */
int sealed_connect(SealedStore *store, size_t index, Database **ret, Error *error);
