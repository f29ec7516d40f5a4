#include "base/chance.h"

#include "base/clock.h"
#include "base/hash.h"

double chance_draw(void)
{
    static _Thread_local uint64_t draws;
    uint64_t input[] = {clock_monotonic_ns(), draws++};
    return (double)(hash_keyed(input, sizeof input) >> 11) * 0x1p-53;
}
