/* Hashes. Neither is cryptographic. */
#pragma once

#include "base/macros.h"

/* The same in every process and version: for identities that are stored. Chain calls through `seed`. */
uint64_t hash_stable(const void *bytes, size_t size, uint64_t seed);

/* Seeded anew in each process, so that names chosen by a local user cannot crowd a table. */
uint64_t hash_keyed(const void *bytes, size_t size);
