/* HotSpot's frames, as far as they are alike on all architectures. Host only. */
#pragma once

#include "bpf/arch.h"

#include ARCH_CODE_HEADER

/* How much code an architecture's functions are given around a program counter. */
#define ARCH_JVM_CODE_BEFORE 64
#define ARCH_JVM_CODE_AFTER 32

/* From an interpreted frame's frame pointer. The pointer to its locals follows its bytecode. */
#define JVM_METHOD_WORDS_BELOW 3

/* Where an interpreted frame is. The bytecode is that of its last call, and may be anything before the first. */
typedef struct JvmPosition {
    __u64 method, bytecode;
} JvmPosition;

/* Later versions keep an address in a frame as a number of words from the frame pointer. */
static inline __u64 arch_jvm_address_in_frame(__u64 frame, __u64 value)
{
    return value + (1 << 20) < 2 << 20 && value ? frame + value * 8 : value;
}

/* `record` is an interpreted frame's saved stack pointer, frame pointer and return address. */
static inline UnwindStep arch_jvm_leave_frame(UnwindState *state, const __u64 *record)
{
    *state =
        (UnwindState){.stack_start = state->stack_start,
                      .known = ARCH_REGISTER_BIT(ARCH_SP) | ARCH_REGISTER_BIT(ARCH_PC) | ARCH_REGISTER_BIT(ARCH_FP)};
    state->registers[ARCH_SP] = record[0];
    state->registers[ARCH_FP] = record[1];
    state->registers[ARCH_PC] = arch_return_address(record[2], state->stack_start);
    return UNWIND_STEP_CALLER;
}
