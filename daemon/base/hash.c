#include "base/hash.h"

#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_process_seed;

__attribute__((constructor)) static void choose_seed(void)
{
    if (getrandom(&hash_process_seed, sizeof hash_process_seed, GRND_INSECURE) < 0)
        hash_process_seed = (uintptr_t)&hash_process_seed;
}

uint64_t hash_stable(const void *bytes, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, size, seed);
}
