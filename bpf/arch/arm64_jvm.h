/* arm64: HotSpot's frames. Host only. x86_64_jvm.h says what each of these is for. */
#pragma once

#include "bpf/arch/jvm.h"

/* The interpreter's register for the address of its bytecode. */
#define ARCH_JVM_BYTECODE 22
#define ARCH_JVM_BYTECODE_WORDS_BELOW 9

/* What an instruction adds to the stack pointer, and whether it stores or loads the link register there. */
static inline int arm64_jvm_stack_step(__u32 instruction, bool *moves_link)
{
    Arm64Access access;
    __s32 value;
    if (arm64_accesses(instruction, &access) && access.base == ARCH_SP) {
        *moves_link |= access.is_of_words && access.is_pair && access.second == ARCH_LINK;
        return access.step;
    }
    return arm64_adds(instruction, &value) && (instruction & 0x3ff) == 0x3ff ? value : 0;
}

/* A frame is made by "sub sp" and "stp x29, x30", in either order. Returns what it has so far. */
static inline int arm64_jvm_bytes_in_prologue(const ArchCode *code, bool *ret_is_saved)
{
    int bytes = 0;
    *ret_is_saved = false;
    for (size_t at = 0; at < ARCH_JVM_CODE_BEFORE; at += ARM64_BYTES)
        bytes -= arm64_jvm_stack_step(arm64_at(code, at), ret_is_saved);
    return bytes;
}

/* It ends with the reverse of those, a poll for a safepoint, and "ret". */
static inline int arm64_jvm_bytes_in_body(const ArchCode *code, int frame_bytes, bool *ret_is_saved)
{
    int bytes = 0;
    *ret_is_saved = false;
    for (size_t at = ARCH_JVM_CODE_BEFORE; at < code->size; at += ARM64_BYTES) {
        __u32 instruction = arm64_at(code, at);
        if (arm64_is_return(instruction))
            return bytes;
        int step = arm64_jvm_stack_step(instruction, ret_is_saved);
        if (arm64_is_plain_jump(instruction) || arm64_is_computed_jump(instruction) || arm64_is_call(instruction) ||
            arm64_stops(instruction) || (!step && arm64_written(instruction) >> ARCH_SP))
            break;
        bytes += step;
    }
    *ret_is_saved = true;
    return frame_bytes;
}

static inline UnwindRule arch_jvm_rule(const ArchCode *code, int frame_bytes, bool is_in_prologue)
{
    bool is_saved = true;
    if (code)
        frame_bytes = is_in_prologue ? arm64_jvm_bytes_in_prologue(code, &is_saved)
                                     : arm64_jvm_bytes_in_body(code, frame_bytes, &is_saved);
    UnwindRule rule = is_saved ? unwind_rule_frame_pointer() : unwind_rule_pushed(0);
    rule.kind = UNWIND_REGISTER;
    rule.cfa_register = ARCH_SP;
    rule.cfa_offset = frame_bytes;
    rule.base_saved = UNWIND_SAVED_LOST;
    return rule;
}

/* The stack pointer is always aligned, so a push would not show. */
static inline int arch_jvm_bytes_pushed_in_body(const UnwindState *state __attribute__((unused)),
                                                UnwindRule rule __attribute__((unused)))
{
    return 0;
}

/* adr x30, . */
static inline bool arch_jvm_is_deoptimized(const ArchCode *code)
{
    return arm64_at(code, ARCH_JVM_CODE_BEFORE) == 0x1000001e;
}

static inline UnwindStep arch_jvm_step_interpreted(UnwindState *state, UnwindRead read, void *memory, JvmPosition *ret)
{
    enum {
        BYTECODE,
        LOCALS,
        METHOD = 6,
        CALLING_SP,
        CALLERS_SP,
        CALLERS_FP,
        RETURN_ADDRESS,
        WORD_COUNT,
        METHOD_REGISTER = 12,
        LOCALS_REGISTER = 24
    };
    __u64 words[WORD_COUNT], frame;
    if (unwind_register(state, ARCH_FP, &frame) ||
        frame < state->registers[ARCH_SP] + (CALLERS_FP - LOCALS) * sizeof frame ||
        read(memory, frame - CALLERS_FP * sizeof frame, words, sizeof words) || words[CALLERS_SP] % 16)
        return UNWIND_STEP_NO_RULE;

    /* A frame is made within the room that an interpreted caller has left for its operands. */
    if (words[CALLERS_SP] <= frame)
        words[CALLERS_SP] = frame + 16;

    /* Before a frame is made and after it is left, the frame pointer is the caller's, or anything if that is compiled.
     */
    if (state->interrupted && arch_jvm_address_in_frame(frame, words[LOCALS]) != state->registers[LOCALS_REGISTER] &&
        words[METHOD] != state->registers[METHOD_REGISTER])
        return UNWIND_STEP_NO_RULE;
    *ret = (JvmPosition){words[METHOD], words[BYTECODE]};
    return arch_jvm_leave_frame(state, words + CALLERS_SP);
}
