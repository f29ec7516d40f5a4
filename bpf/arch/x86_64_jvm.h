/* x86-64: HotSpot's frames. Host only. */
#pragma once

#include "bpf/arch/jvm.h"

/* The interpreter's register for the address of its bytecode. */
#define ARCH_JVM_BYTECODE 13
#define ARCH_JVM_BYTECODE_WORDS_BELOW 8

/* A frame is made by "push %rbp; sub $N,%rsp", or by "sub $N,%rsp; mov %rbp,N-8(%rsp)". Returns what it has so far. */
static inline int arch_jvm_bytes_in_prologue(const ArchCode *code, int frame_bytes)
{
    const size_t pc = ARCH_JVM_CODE_BEFORE;
    for (size_t at = 0; at < pc; at++)
        if (ARCH_MATCH(code, at, "\x48\x83\xec") || ARCH_MATCH(code, at, "\x48\x81\xec"))
            return frame_bytes;
    return ARCH_MATCH(code, pc - 1, "\x55\x48") || ARCH_MATCH(code, pc - 4, "\x55\x48\x8b\xec") ? 16 : 8;
}

/* It ends with "add $N,%rsp; pop %rbp", a poll for a safepoint, and "ret". */
static inline int arch_jvm_bytes_in_body(const ArchCode *code, int frame_bytes)
{
    const size_t pc = ARCH_JVM_CODE_BEFORE;
    if (ARCH_MATCH(code, pc, "\x5d"))
        return 16;
    bool is_left = ARCH_MATCH(code, pc, "\xc3") || ARCH_MATCH(code, pc - 1, "\x5d\x49\x3b") ||
                   ARCH_MATCH(code, pc, "\x0f\x87????\xc3") || ARCH_MATCH(code, pc - 1, "\x5d\x4d\x8b") ||
                   ARCH_MATCH(code, pc, "\x41\x85\x02\xc3") || ARCH_MATCH(code, pc - 1, "\xc9\x49") ||
                   ARCH_MATCH(code, pc, "\x0f\x85????\xc3");
    return is_left ? 8 : frame_bytes;
}

/* For compiled code. `frame_bytes` include the return address. `code` is NULL for a frame that is making a call. */
static inline UnwindRule arch_jvm_rule(const ArchCode *code, int frame_bytes, bool is_in_prologue)
{
    if (code && is_in_prologue)
        frame_bytes = arch_jvm_bytes_in_prologue(code, frame_bytes);
    else if (code)
        frame_bytes = arch_jvm_bytes_in_body(code, frame_bytes);
    UnwindRule rule = unwind_rule_pushed(frame_bytes - 8);
    rule.base_saved = UNWIND_SAVED_LOST;
    bool is_saving = code && is_in_prologue &&
                     (ARCH_MATCH(code, ARCH_JVM_CODE_BEFORE, "\x48\x89\x6c\x24") ||
                      ARCH_MATCH(code, ARCH_JVM_CODE_BEFORE, "\x48\x89\xac\x24"));
    if (frame_bytes >= 16 && !is_saving) {
        rule.frame_saved = UNWIND_SAVED_AT_CFA;
        rule.frame_offset = -16;
    }
    return rule;
}

/* Intrinsics push a register for a while. That shows, since a method's frame is aligned to 16 bytes. */
static inline int arch_jvm_bytes_pushed_in_body(const UnwindState *state, UnwindRule rule)
{
    return state->interrupted && rule.cfa_offset > 16 ? (int)((state->registers[ARCH_SP] + (__u64)rule.cfa_offset) & 8)
                                                      : 0;
}

/* A frame whose code has been discarded returns to a handler that starts by pushing its own address. */
static inline bool arch_jvm_is_deoptimized(const ArchCode *code)
{
    return ARCH_MATCH(code, ARCH_JVM_CODE_BEFORE, "\xe8\x00\x00\x00\x00") ||
           ARCH_MATCH(code, ARCH_JVM_CODE_BEFORE, "\x49\xba????????\x41\x52");
}

/* Leaves a frame of the interpreter, and gives its position. */
static inline UnwindStep arch_jvm_step_interpreted(UnwindState *state, UnwindRead read, void *memory, JvmPosition *ret)
{
    enum {
        BYTECODE,
        LOCALS,
        METHOD = 5,
        CALLING_SP,
        CALLERS_SP,
        CALLERS_FP,
        RETURN_ADDRESS,
        WORD_COUNT,
        SENDER_REGISTER = 13,
        LOCALS_REGISTER = 14
    };
    __u64 words[WORD_COUNT], frame, sp = state->registers[ARCH_SP];
    if (unwind_register(state, ARCH_FP, &frame) || frame < sp ||
        read(memory, frame - CALLERS_FP * 8, words, sizeof words))
        return UNWIND_STEP_NO_RULE;

    /* While a frame is being made, registers have what it lacks. Before and after, it is the caller's, unless that is
     * compiled. */
    __u64 calling_sp = arch_jvm_address_in_frame(frame, words[CALLING_SP]);
    if (frame - sp < (CALLERS_FP - LOCALS) * 8) {
        if (!state->interrupted)
            return UNWIND_STEP_NO_RULE;
        words[METHOD] = state->registers[ARCH_BASE];
        words[CALLERS_SP] = frame == sp ? state->registers[SENDER_REGISTER] : words[CALLERS_SP];
    } else if (state->interrupted &&
               arch_jvm_address_in_frame(frame, words[LOCALS]) != state->registers[LOCALS_REGISTER] &&
               (!calling_sp || (state->registers[SENDER_REGISTER] != calling_sp &&
                                state->registers[ARCH_BASE] != calling_sp && sp + 8 < calling_sp)))
        return UNWIND_STEP_NO_RULE;
    if (words[CALLERS_SP] <= frame)
        return UNWIND_STEP_NO_RULE;

    *ret = (JvmPosition){words[METHOD], words[BYTECODE]};
    return arch_jvm_leave_frame(state, words + CALLERS_SP);
}
