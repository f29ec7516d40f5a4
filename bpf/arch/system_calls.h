/* The system calls that can wait, by what they wait for. Each architecture sorts its numbers into these. */
#pragma once

#include "bpf/kernel.h"

typedef enum CallKind {
    CALL_OTHER,
    CALL_AWAITS_WORK, /* it sleeps, accepts, or waits for signals or for any of many descriptors */
    CALL_READS,       /* these two have a descriptor as their first argument */
    CALL_WRITES,
    CALL_POLLS, /* it has an array of struct pollfd, and its length */
    CALL_FUTEX,
    CALL_LOCKS,
    CALL_AWAITS_CHILD,
} CallKind;

typedef struct SystemCall {
    CallKind kind;
    __u64 arguments[3];
} SystemCall;

#define ARCH_CALL_LIMIT 512

static __always_inline SystemCall system_call_make(const __u8 *kinds, __u64 number, __u64 first, __u64 second,
                                                   __u64 third)
{
    barrier_var(number);
    return (SystemCall){number < ARCH_CALL_LIMIT ? kinds[number] : CALL_OTHER, {first, second, third}};
}
