/* Decimal numbers for rows that come by the million, where printf would take most of the time. Little-endian only. */
#pragma once

#include "base/macros.h"

/* The room that writing a number needs, which is more than its digits take. */
#define DECIMAL_ROOM_BYTES 32

#define DECIMAL_GROUP 100000000u
#define DECIMAL_ZEROS 0x3030303030303030u

/* The eight digits of a number below DECIMAL_GROUP, as one byte each, by halving all parts of the word at once. */
static inline uint64_t decimal_group(uint32_t number)
{
    uint64_t fours = number / 10000 | (uint64_t)(number % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x7f0000007f;
    uint64_t twos = (fours - 100 * hundreds) << 16 | hundreds;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
    return (twos - 10 * tens) << 8 | tens;
}

static inline char *decimal_put_first_group(char *at, uint32_t number)
{
    uint64_t digits = decimal_group(number);
    unsigned zeros = (unsigned)__builtin_ctzll(digits | (uint64_t)1 << 56) / 8;
    digits = (digits | DECIMAL_ZEROS) >> 8 * zeros;
    memcpy(at, &digits, sizeof digits);
    return at + sizeof digits - zeros;
}

static inline char *decimal_put_group(char *at, uint32_t number)
{
    uint64_t digits = decimal_group(number) | DECIMAL_ZEROS;
    memcpy(at, &digits, sizeof digits);
    return at + sizeof digits;
}

/* Returns the end. */
static inline char *decimal_put(char *at, uint64_t number)
{
    if (number < DECIMAL_GROUP)
        return decimal_put_first_group(at, (uint32_t)number);
    uint64_t high = number / DECIMAL_GROUP;
    if (high < DECIMAL_GROUP)
        at = decimal_put_first_group(at, (uint32_t)high);
    else
        at = decimal_put_group(decimal_put_first_group(at, (uint32_t)(high / DECIMAL_GROUP)),
                               (uint32_t)(high % DECIMAL_GROUP));
    return decimal_put_group(at, (uint32_t)(number % DECIMAL_GROUP));
}

/* The leading digits of the last of a run of large and similar numbers, such as times. Zero it at first. */
typedef struct DecimalRun {
    uint64_t high;
    size_t length;
    char digits[DECIMAL_ROOM_BYTES];
} DecimalRun;

static inline char *decimal_put_next(char *at, uint64_t number, DecimalRun *run)
{
    uint64_t high = number / DECIMAL_GROUP;
    if (!high)
        return decimal_put_first_group(at, (uint32_t)number);
    if (high != run->high) {
        run->high = high;
        run->length = (size_t)(decimal_put(run->digits, high) - run->digits);
    }
    memcpy(at, run->digits, 16);
    return decimal_put_group(at + run->length, (uint32_t)(number % DECIMAL_GROUP));
}

/* The number of digits. 1233 / 4096 is just above the decimal logarithm of 2. */
static inline size_t decimal_width(uint64_t number)
{
    static const uint64_t powers[] = {0,
                                      10,
                                      100,
                                      1000,
                                      10000,
                                      100000,
                                      1000000,
                                      10000000,
                                      100000000,
                                      1000000000,
                                      10000000000,
                                      100000000000,
                                      1000000000000,
                                      10000000000000,
                                      100000000000000,
                                      1000000000000000,
                                      10000000000000000,
                                      100000000000000000,
                                      1000000000000000000,
                                      10000000000000000000u};
    size_t least = (size_t)(64 - __builtin_clzll(number | 1)) * 1233 >> 12;
    return least + (number >= powers[least]);
}
