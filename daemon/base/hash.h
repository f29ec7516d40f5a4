/* Hashes. Neither is cryptographic. */
#pragma once

#include "base/macros.h"

/* The same in every process and version: for identities that are stored. Chain calls through `seed`. */
uint64_t hash_stable(const void *bytes, size_t size, uint64_t seed);

extern uint64_t hash_process_seed;

static inline uint64_t hash_keyed_word(uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(word ^ hash_process_seed) * 0x9e3779b97f4a7c15u;
    uint64_t mixed = ((uint64_t)product ^ (uint64_t)(product >> 64)) * 0xc2b2ae3d27d4eb4fu;
    return mixed ^ mixed >> 32;
}

/* Seeded anew in each process, so that names chosen by a local user cannot crowd a table. */
static inline uint64_t hash_keyed(const void *bytes, size_t size)
{
    uint64_t word;
    if (size != sizeof word)
        return hash_stable(bytes, size, hash_process_seed);
    memcpy(&word, bytes, sizeof word);
    return hash_keyed_word(word);
}
