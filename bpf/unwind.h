/*
 * The unwind table's format and the step from one frame to its caller. Written to compile for BPF as well as for the
 * host: no library calls, and every index visibly in bounds.
 */
#pragma once

#include "bpf/record.h"

typedef enum UnwindKind {
    UNWIND_UNKNOWN,       /* nothing reliable is known: the stack ends here, truncated */
    UNWIND_REGISTER,      /* CFA = register + cfa_offset */
    UNWIND_LOAD,          /* CFA = *(register + cfa_offset) + cfa_addend */
    UNWIND_PLT,           /* like REGISTER, plus 8 from byte cfa_addend of each 16-byte entry */
    UNWIND_FRAME_POINTER, /* like REGISTER, but assumed and not read from unwind data */
    UNWIND_SIGNAL,        /* the kernel's signal frame holds every register */
    UNWIND_CLONE,         /* just after clone: the root in the child, like REGISTER in the parent */
    UNWIND_ENTRY,         /* the ELF entry point: the root if the stack is nearly empty, else like FRAME_POINTER */
    UNWIND_ROOT,          /* the thread's first function */
    UNWIND_SWITCH,        /* like REGISTER, but the caller may be on another stack */
    UNWIND_GOROUTINE,     /* C was called from a goroutine, whose stack may have moved since: see unwind_load_cfa */
    UNWIND_KIND_COUNT,
} UnwindKind;

/* Where the caller's value of a register is. */
typedef enum UnwindSaved {
    UNWIND_SAVED_SAME,
    UNWIND_SAVED_AT_CFA, /* at CFA + offset */
    UNWIND_SAVED_AT_FP,  /* at frame pointer + offset, in functions that realign their stack */
    UNWIND_SAVED_LOST,
} UnwindSaved;

#define UNWIND_ON_STACK 0xff
_Static_assert(ARCH_HAS_LINK_REGISTER || ARCH_LINK == UNWIND_ON_STACK, "a call leaves its return address there");

/* The CFA is the caller's stack pointer. */
typedef struct UnwindRule {
    __u8 kind;
    __u8 cfa_register;
    __u8 return_register; /* holds the return address; or UNWIND_ON_STACK: it is at CFA + return_offset */
    __u8 frame_saved : 4, base_saved : 3;
    __u8 is_derived : 1; /* from the code itself: the caller counts only if its return address follows a call */
    __s32 cfa_offset;
    __s16 cfa_addend;
    __s16 return_offset, frame_offset, base_offset;
} UnwindRule;

#define UNWIND_TABLE_MAGIC 0x32747570u
#define UNWIND_PAGE_BITS 16
#define UNWIND_MAX_RULES 65536

/*
 * A table covers one file, by file offset. After the header come
 *   UnwindRule rules[rule_count]
 *   __u32 first_row[page_count + 1]   for each 64 KiB of the file
 *   __u32 rows[row_count]             low 16 bits of the offset << 16 | rule; a row holds until the next one
 * and then, for the daemon alone,
 *   RuntimeFacts runtime
 *   __u8 calls[call_bytes]            a bit for each offset from calls_start: whether a call may end with that byte
 */
typedef struct UnwindTableHeader {
    __u32 magic, rule_count, page_count, row_count;
    __u32 calls_start, call_bytes;
} UnwindTableHeader;

typedef enum UnwindStep {
    UNWIND_STEP_CALLER,     /* the state now is the caller's */
    UNWIND_STEP_ROOT,       /* there is no caller */
    UNWIND_STEP_NO_RULE,    /* the rule cannot be followed */
    UNWIND_STEP_UNREADABLE, /* the stack is not available that far */
} UnwindStep;

/* Reads at most a page of the stack; returns 0 on success. */
typedef int (*UnwindRead)(void *memory, __u64 address, __u64 *words, __u32 bytes);

#define UNWIND_ALL_REGISTERS (ARCH_REGISTER_BIT(ARCH_REGISTER_COUNT) - 1)
#define UNWIND_INLINE static inline __attribute__((always_inline))
#ifdef __bpf__
#define UNWIND_UNROLL _Pragma("unroll")
#else
#define UNWIND_UNROLL
#endif

/* A function that has pushed `bytes` since it was called, and saved nothing. */
UNWIND_INLINE UnwindRule unwind_rule_pushed(int bytes)
{
    return (UnwindRule){.kind = UNWIND_REGISTER,
                        .cfa_register = ARCH_SP,
                        .cfa_offset = bytes + ARCH_CALL_PUSHES_BYTES,
                        .return_register = ARCH_LINK,
                        .return_offset = -ARCH_CALL_PUSHES_BYTES};
}

UNWIND_INLINE UnwindRule unwind_rule_frame_pointer(void)
{
    return (UnwindRule){.kind = UNWIND_FRAME_POINTER,
                        .cfa_register = ARCH_FP,
                        .cfa_offset = 16,
                        .return_register = UNWIND_ON_STACK,
                        .return_offset = -8,
                        .frame_saved = UNWIND_SAVED_AT_CFA,
                        .frame_offset = -16,
                        .base_saved = UNWIND_SAVED_LOST};
}

#define UNWIND_ADDRESS_BITS 48

/*
 * An address with a hash of its rule above it. A walk's tables may be out of date, as when a library has just taken the
 * place of another, so the daemon accepts each step only if it finds the same rule.
 */
UNWIND_INLINE __u64 unwind_add_checksum(__u64 address, UnwindRule rule)
{
    __u64 low = rule.kind | rule.cfa_register << 8 | rule.return_register << 16 | (__u64)rule.frame_saved << 24 |
                (__u64)rule.base_saved << 28 | (__u64)(__u32)rule.cfa_offset << 32;
    __u64 high = (__u16)rule.cfa_addend | (__u64)(__u16)rule.return_offset << 16 |
                 (__u64)(__u16)rule.frame_offset << 32 | (__u64)(__u16)rule.base_offset << 48;
    __u64 hash = low * 0x9e3779b97f4a7c15ull + high * 0xc2b2ae3d27d4eb4full;
    return address | hash >> UNWIND_ADDRESS_BITS << UNWIND_ADDRESS_BITS;
}

UNWIND_INLINE __u64 unwind_frame_address(__u64 checked_frame)
{
    return checked_frame & ((1ull << UNWIND_ADDRESS_BITS) - 1);
}

/* The address to look rules and names up by. A call that never returns may be its function's last instruction. */
UNWIND_INLINE __u64 unwind_address(const UnwindState *state)
{
    return state->registers[ARCH_PC] - !state->interrupted;
}

UNWIND_INLINE int unwind_register(const UnwindState *state, __u32 number, __u64 *value)
{
    if (number >= ARCH_REGISTER_COUNT || !(state->known >> number & 1))
        return -1;
    *value = state->registers[number];
    return 0;
}

UNWIND_INLINE UnwindStep unwind_step_signal(UnwindState *state, UnwindRead read, void *memory)
{
    /* Word by word, since BPF's stack has no room for them all. If both ends can be read, so can the rest. */
    __u64 word, frame = state->registers[ARCH_SP] + ARCH_SIGNAL_FRAME_AT;
    if (read(memory, frame, &word, sizeof word) ||
        read(memory, frame + sizeof state->registers - sizeof word, &word, sizeof word))
        return UNWIND_STEP_UNREADABLE;
    UNWIND_UNROLL
    for (__u32 number = 0; number < ARCH_REGISTER_COUNT; number++)
        read(memory, frame + arch_signal_frame_word(number) * sizeof word, &state->registers[number], sizeof word);
    state->known = UNWIND_ALL_REGISTERS;
    state->interrupted = 1;
    state->by_frame_pointer = 0;
    state->code = 0;
    return UNWIND_STEP_CALLER;
}

/* Finds the caller's value of a register; returns its bit for `known`, or 0. */
UNWIND_INLINE ArchRegisterSet unwind_restore(const UnwindState *state, __u32 number, __u32 saved, __s64 offset,
                                             __u64 cfa, UnwindRead read, void *memory, __u64 *value)
{
    __u64 base = cfa;
    if (saved == UNWIND_SAVED_SAME)
        return unwind_register(state, number, value) ? 0 : ARCH_REGISTER_BIT(number);
    if (saved == UNWIND_SAVED_LOST || (saved == UNWIND_SAVED_AT_FP && unwind_register(state, ARCH_FP, &base)))
        return 0;
    return read(memory, base + (__u64)offset, value, sizeof *value) ? 0 : ARCH_REGISTER_BIT(number);
}

/*
 * With a link register, a frame pointer may point anywhere in its frame, so following it leaves the caller's stack
 * pointer unknown. That caller is then found by its own frame pointer. Returns whether its rule allows that.
 */
UNWIND_INLINE int unwind_avoid_stack_pointer(const UnwindState *state, UnwindRule *rule)
{
    if (!ARCH_HAS_LINK_REGISTER || !state->by_frame_pointer ||
        (rule->cfa_register != ARCH_SP && rule->kind != UNWIND_SIGNAL))
        return 1;
    rule->cfa_register = ARCH_FP;
    rule->cfa_offset = -rule->frame_offset;
    return rule->kind == UNWIND_REGISTER && rule->frame_saved == UNWIND_SAVED_AT_CFA &&
           rule->return_register == UNWIND_ON_STACK && rule->return_offset == rule->frame_offset + 8;
}

/* Where Go's record of a goroutine has the upper end of its stack. */
#define UNWIND_GOROUTINE_TOP_AT 8

/*
 * For the rules that take more than a sum. That of a goroutine finds it at register + cfa_offset, and at the stack
 * pointer + base_offset how much of its stack was in use. Returns 0, or that memory could not be read.
 */
UNWIND_INLINE int unwind_load_cfa(UnwindRule rule, __u64 sp, UnwindRead read, void *memory, __u64 *cfa)
{
    __u64 depth = 0;
    if (read(memory, *cfa, cfa, sizeof *cfa) ||
        (rule.kind == UNWIND_GOROUTINE && (read(memory, *cfa + UNWIND_GOROUTINE_TOP_AT, cfa, sizeof *cfa) ||
                                           read(memory, sp + (__u64)(__s64)rule.base_offset, &depth, sizeof depth))))
        return -1;
    *cfa += (__u64)(__s64)rule.cfa_addend - depth;
    return 0;
}

UNWIND_INLINE int unwind_may_change_stack(UnwindRule rule)
{
    return rule.kind == UNWIND_SIGNAL || rule.kind == UNWIND_SWITCH || rule.kind == UNWIND_GOROUTINE;
}

/* Whether the main thread's stack is nearly empty with this stack pointer. */
UNWIND_INLINE int unwind_is_at_stack_start(const UnwindState *state, __u64 sp)
{
    const __u64 entry_frame_bytes = 256;
    return sp - (state->stack_start - entry_frame_bytes) <= 2 * entry_frame_bytes;
}

/* Moves `state` one frame outwards, or leaves it as it is. */
UNWIND_INLINE UnwindStep unwind_step(UnwindState *state, UnwindRule rule, UnwindRead read, void *memory)
{
    __u64 sp = state->registers[ARCH_SP], cfa, pc, frame = 0, base = 0;

    if (rule.kind == UNWIND_UNKNOWN || !unwind_avoid_stack_pointer(state, &rule))
        return UNWIND_STEP_NO_RULE;
    if (rule.kind == UNWIND_SIGNAL)
        return unwind_step_signal(state, read, memory);
    if (rule.kind == UNWIND_ROOT || arch_is_new_thread(state->registers, state->code) ||
        (rule.kind == UNWIND_ENTRY && unwind_is_at_stack_start(state, sp)) ||
        (rule.kind == UNWIND_CLONE && !unwind_register(state, ARCH_RESULT, &pc) && pc == 0))
        return UNWIND_STEP_ROOT;

    __u8 assumed = rule.kind == UNWIND_FRAME_POINTER || rule.kind == UNWIND_ENTRY;
    if (assumed) {
        /* A chain of frame pointers ends in zero. A zero in any other function is just a value. */
        if (state->by_frame_pointer && !unwind_register(state, ARCH_FP, &frame) && frame == 0)
            return UNWIND_STEP_ROOT;
        int pushed = arch_bytes_pushed_outside_frame(state->code);
        if (pushed >= 0)
            rule = unwind_rule_pushed(pushed);
    }

    if (unwind_register(state, rule.cfa_register, &cfa))
        return UNWIND_STEP_NO_RULE;
    cfa += (__u64)(__s64)rule.cfa_offset;
    if (rule.kind == UNWIND_PLT && (__s64)(state->registers[ARCH_PC] & 15) >= rule.cfa_addend)
        cfa += 8;
    if ((rule.kind == UNWIND_LOAD || rule.kind == UNWIND_GOROUTINE) && unwind_load_cfa(rule, sp, read, memory, &cfa))
        return UNWIND_STEP_UNREADABLE;

    if (rule.return_register != UNWIND_ON_STACK) {
        if (cfa < sp || unwind_register(state, rule.return_register, &pc))
            return UNWIND_STEP_NO_RULE;
    } else if ((cfa <= sp && !unwind_may_change_stack(rule)) || (assumed && cfa % 8))
        return UNWIND_STEP_NO_RULE;
    else if (read(memory, cfa + (__u64)(__s64)rule.return_offset, &pc, sizeof pc))
        return UNWIND_STEP_UNREADABLE;
    /* With a link register, the entry point may leave no frame, as musl's does: it clears that and jumps on. */
    if (ARCH_HAS_LINK_REGISTER && pc == 0 && unwind_is_at_stack_start(state, cfa))
        return UNWIND_STEP_ROOT;
    if (pc == 0)
        return assumed || rule.is_derived ? UNWIND_STEP_NO_RULE : UNWIND_STEP_ROOT;

    /* Assembly may keep its frame in any register while it calls its own helpers. */
    const ArchRegisterSet restored = ARCH_REGISTER_BIT(ARCH_FP) | ARCH_REGISTER_BIT(ARCH_BASE) | ARCH_LINK_BIT;
    ArchRegisterSet known =
        (rule.is_derived ? state->known & ~restored : 0) | ARCH_REGISTER_BIT(ARCH_SP) | ARCH_REGISTER_BIT(ARCH_PC);
    known |= unwind_restore(state, ARCH_FP, rule.frame_saved, rule.frame_offset, cfa, read, memory, &frame);
    known |= unwind_restore(state, ARCH_BASE, rule.base_saved, rule.base_offset, cfa, read, memory, &base);
    state->registers[ARCH_PC] = arch_return_address(pc, state->stack_start);
    state->registers[ARCH_SP] = cfa;
    state->registers[ARCH_FP] = frame;
    state->registers[ARCH_BASE] = base;
    state->known = known;
    state->interrupted = 0;
    state->by_frame_pointer = assumed;
    state->code = 0;
    return UNWIND_STEP_CALLER;
}
