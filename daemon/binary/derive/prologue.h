/*
 * What a function has done to the stack since its entry, followed forwards. That is the only way into a function that
 * never returns, such as the one with which musl starts a thread.
 */
#pragma once

#include "binary/derive/way.h"

#define PROLOGUE_UNKNOWN INT32_MIN

typedef struct Prologue {
    int32_t below_cfa[2]; /* how far the stack pointer and the frame pointer are below the CFA, or PROLOGUE_UNKNOWN */
    int16_t saved[2];     /* as in a Way */
} Prologue;

#define PROLOGUE_AT_ENTRY ((Prologue){.below_cfa = {ARCH_CALL_PUSHES_BYTES, PROLOGUE_UNKNOWN}})

void prologue_apply(Prologue *prologue, const Effect *effect);

/* Its kind is WAY_UNKNOWN if neither pointer is known, and WAY_IMPOSSIBLE if the return address has been popped. */
Way prologue_way(const Prologue *prologue);

/* Whether the ABI lets a call be made now: the stack is aligned, and the return address is not about to be lost. */
bool prologue_allows_call(const Prologue *prologue);
