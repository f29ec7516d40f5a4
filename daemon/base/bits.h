/* Counting and gathering bits. Little-endian only. */
#pragma once

#include "base/macros.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* For a function that mostly counts bits: a second copy uses the one instruction for that, where the processor has it.
 */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define COUNTS_BITS __attribute__((target_clones("popcnt", "default")))
#else
#define COUNTS_BITS
#endif

/* For x86-64 in general, __builtin_popcountll is a call. */
static inline uint32_t bits_count(uint64_t bits)
{
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return (uint32_t)(((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

/* Bit number `bit` of each of 64 bytes. */
static inline uint64_t bits_gather(const uint8_t bytes[64], int bit)
{
    uint64_t bits = 0;
#ifdef __SSE2__
#pragma GCC unroll 4
    for (size_t at = 0; at < 64; at += sizeof(__m128i))
        bits |= (uint64_t)_mm_movemask_epi8(_mm_slli_epi16(_mm_loadu_si128((const void *)(bytes + at)), 7 - bit)) << at;
#else
#pragma GCC unroll 8
    for (uint64_t at = 0, word; at < 64; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        bits |= (word >> bit & 0x0101010101010101) * 0x0102040810204080 >> 56 << at;
    }
#endif
    return bits;
}
