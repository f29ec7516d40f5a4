/*
 * A store for a worker to read after it has lost the right to open files. Its files are opened first, read-only and
 * unparsed, and SQLite's own file calls are then answered from those descriptors. One for each process.
 */
#pragma once

#include "store/format/database.h"

typedef struct PreopenedStore PreopenedStore;

int preopened_open(const char *path, PreopenedStore **ret, Error *error);
void preopened_free(PreopenedStore *store);
DEFINE_AUTO(PreopenedStore, preopened_free);

bool preopened_is_one_file(const PreopenedStore *store);
size_t preopened_count(const PreopenedStore *store);
const char *preopened_path(const PreopenedStore *store, size_t index);

/* Whether any reader of it has met damage so far. */
bool preopened_is_damaged(const PreopenedStore *store, size_t index);

/* Whether it was copied while open, and without its log. */
bool preopened_lacks_log(const PreopenedStore *store, size_t index);

/* Connects to a segment and begins a read transaction. `*ret` is NULL for a file that is still empty. */
int preopened_connect(PreopenedStore *store, size_t index, Database **ret, Error *error);
