/* The way from an instruction to its function's caller, and how that changes from one instruction to the one before. */
#pragma once

#include "binary/derive/effects.h"
#include "bpf/unwind.h"

typedef enum WayKind {
    WAY_UNKNOWN,
    WAY_REGISTER, /* CFA = base + offset */
    WAY_LOAD,     /* CFA = *(base + offset) + addend */
    WAY_IMPOSSIBLE,
} WayKind;

#define WAY_SAME 0
#define WAY_LOST 1
#define WAY_AT_FP 2 /* where the frame pointer points */

#define WAY_SECOND (ARCH_HAS_LINK_REGISTER ? ARCH_LINK : ARCH_BASE)

typedef struct Way {
    int32_t offset;
    int16_t addend;
    int16_t saved[2]; /* of the frame pointer and WAY_SECOND: one of the above, or a distance from the CFA */
    uint8_t kind, base;
} Way;

/* At a function's first instruction, and at its return. */
#define WAY_AT_ENTRY ((Way){.offset = ARCH_CALL_PUSHES_BYTES, .kind = WAY_REGISTER, .base = ARCH_SP})

static inline bool way_is_at_entry(Way way)
{
    return way.kind == WAY_REGISTER && way.base == ARCH_SP && way.offset == ARCH_CALL_PUSHES_BYTES;
}

Way way_before(const Effect *effect, Way after);

/* Whether both cannot hold at one instruction. */
bool ways_conflict(Way a, Way b);

UnwindRule way_rule(Way way);
