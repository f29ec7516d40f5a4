#include "base/hash.h"

#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t process_seed;

__attribute__((constructor)) static void choose_seed(void)
{
    if (getrandom(&process_seed, sizeof process_seed, GRND_INSECURE) < 0)
        process_seed = (uintptr_t)&process_seed;
}

uint64_t hash_stable(const void *bytes, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, size, seed);
}

uint64_t hash_keyed(const void *bytes, size_t size)
{
    return size == 8 ? XXH3_64bits_withSeed(bytes, 8, process_seed) : hash_stable(bytes, size, process_seed);
}
