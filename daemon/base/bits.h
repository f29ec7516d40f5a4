/* Counting bits. */
#pragma once

#include <stdint.h>

/* For x86-64 in general, __builtin_popcountll is a call. */
static inline uint32_t bits_count(uint64_t bits)
{
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return (uint32_t)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}
