/* Arithmetic that stops at the ends of its range, for times and counts that a file or a request gives. */
#pragma once

#include <stdint.h>

static inline int64_t saturated_sum(int64_t a, int64_t b)
{
    int64_t sum;
    return !__builtin_add_overflow(a, b, &sum) ? sum : b < 0 ? INT64_MIN : INT64_MAX;
}

static inline void saturate_add(int64_t *sum, int64_t more)
{
    *sum = saturated_sum(*sum, more);
}
