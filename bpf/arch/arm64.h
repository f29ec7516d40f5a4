/* arm64: registers, and the frames that the kernel and the ABI lay out. x86_64.h says what each of these is for. */
#pragma once

#include <linux/types.h>

#define ARCH_NAME "arm64"
#define ARCH_UNAME "aarch64"
#define ARCH_ELF_MACHINE 183
#define ARCH_RELOCATION_RELATIVE 1027

/* x0...x30 sp pc, as DWARF, perf and the signal frame all have them. */
#define ARCH_REGISTER_COUNT 33
#define ARCH_RESULT 0
#define ARCH_BASE 19
#define ARCH_FP 29
#define ARCH_LINK 30
#define ARCH_SP 31
#define ARCH_PC 32
#define ARCH_CALL_PUSHES_BYTES 0

typedef __u64 ArchRegisterSet;

#define ARM64_NOP 0xd503201fu
#define ARM64_RET 0xd65f03c0u

/*
 * A signature fills the bits above the address space, which has 39 bits on phones and 48 on servers. The main thread's
 * stack is at its top.
 */
static inline __u64 arch_return_address(__u64 word, __u64 stack_start)
{
    __u64 mask = (stack_start ? stack_start : 1ull << 47) | 1ull << 35;
    mask |= mask >> 1, mask |= mask >> 2, mask |= mask >> 4, mask |= mask >> 8, mask |= mask >> 16, mask |= mask >> 32;
    return word & mask;
}

/* glibc's unwind data gives the child of clone and clone3 the callers of its parent, until "cmp x0, #0" has run. */
static inline int arch_is_new_thread(const __u64 *registers, __u64 code)
{
    enum {
        CLONE = 220,
        CLONE3 = 435
    };
    return (__u32)code == 0xf100001f && !registers[ARCH_RESULT] && (registers[8] == CLONE || registers[8] == CLONE3);
}

/* The ABI has none, but Go keeps a frame pointer there. */
#define ARCH_RED_ZONE 16

/* After a siginfo_t, the start of a ucontext_t, and the fault's address. */
#define ARCH_SIGNAL_FRAME_AT (128 + 176 + 8)

static inline __u32 arch_signal_frame_word(__u32 number)
{
    return number;
}

/* nop, bti, and those that sign and check the link register. */
static inline int arm64_is_hint(__u32 instruction)
{
    return (instruction & 0xfffff01f) == ARM64_NOP;
}

static inline int arm64_is_return(__u32 instruction)
{
    return instruction == ARM64_RET || (instruction & 0xfffffbff) == 0xd65f0bff; /* retaa, retab */
}

/* mov x29, sp, or add x29, sp, #N */
static inline int arm64_sets_frame_pointer(__u32 instruction)
{
    return (instruction & 0xffc003ff) == 0x910003fd;
}

/* The link register holds the return address in all of these. How much was pushed does not matter after an assumption.
 */
static inline int arch_bytes_pushed_outside_frame(__u64 code)
{
    __u32 next = (__u32)(arm64_is_hint((__u32)code) ? code >> 32 : code);
    int saves_frame = (next & 0xff407fff) == 0xa9007bfd; /* stp x29, x30, [sp, ...] */
    return saves_frame || arm64_sets_frame_pointer(next) || arm64_is_return(next) ? 0 : -1;
}

static inline int arch_register_of_perf(unsigned bit)
{
    return bit < ARCH_REGISTER_COUNT ? (int)bit : -1;
}

/* No register tells. */
static inline int arch_state_is_after_system_call(const __u64 *registers __attribute__((unused)))
{
    return 0;
}

#define ARCH_CODE_OUTSIDE_FRAME ARM64_RET

/* `condition` is 1 more than that of b.cond, or 0. */
static inline int arch_jump_is_taken(__u32 condition, __u64 flags)
{
    __u64 negative = flags >> 31 & 1, zero = flags >> 30 & 1, carry = flags >> 29 & 1, overflow = flags >> 28 & 1;
    __u64 not_less = negative ^ overflow ^ 1, not_zero = zero ^ 1;
    __u64 holds = zero | carry << 1 | negative << 2 | overflow << 3 | (carry & not_zero) << 4 | not_less << 5 |
                  (not_less & not_zero) << 6;
    return !condition || condition > 14 || ((holds >> ((condition - 1) / 2) ^ (condition - 1)) & 1);
}

/* A breakpoint leaves the program counter where it is. */
static inline int arch_is_past_breakpoint(const __u64 *registers __attribute__((unused)),
                                          __u16 before __attribute__((unused)), __u64 top __attribute__((unused)))
{
    return 0;
}

/* ret; and mov x1, x1, ret */
#define ARCH_CALIBRATION_CODE "\xc0\x03\x5f\xd6\xe1\x03\x01\xaa\xc0\x03\x5f\xd6"
#define ARCH_CALIBRATION_STEPPED_AT 4

#define ARCH_ARGUMENT_COUNT 4
#define ARCH_BREAKPOINT_BYTES 4
#define ARCH_LONGEST_INSTRUCTION_BYTES 4

/* From glibc's pthread_self to the values of the thread's first keys. */
#define ARCH_GLIBC_KEYS_AT 0x110

/* The address of a thread's nth chunk of static thread-local storage, which follows two words at its thread pointer. */
#define ARCH_THREAD_LOCAL_CHUNK(pointer, n, bytes) ((pointer) + 16 + (__u64)(n) * (bytes))

/* Where Go's own code keeps the running goroutine. */
#define ARCH_GOROUTINE 28

/* Where PHP's interpreter keeps its instruction. */
#define ARCH_PHP_OPLINE 28

#ifdef __bpf__

struct pt_regs {
    unsigned long regs[31], sp, pc, pstate, orig_x0;
    int syscallno, unused;
};

/* A perf event has them up to pstate. */
#define ARCH_SAMPLED_REGISTER_BYTES (34 * sizeof(unsigned long))

struct thread_struct {
    struct {
        unsigned long tp_value;
    } __attribute__((preserve_access_index)) uw;
} __attribute__((preserve_access_index));

static inline void arch_copy_registers(const struct pt_regs *from, __u64 *to)
{
    __builtin_memcpy(to, from, ARCH_REGISTER_COUNT * sizeof *to);
}

static inline __u64 arch_program_counter(const struct pt_regs *registers)
{
    return registers->pc;
}

static inline __u64 arch_stack_pointer(const struct pt_regs *registers)
{
    return registers->sp;
}

static inline __u64 arch_flags(const struct pt_regs *registers)
{
    return registers->pstate;
}

static inline __u64 arch_result(const struct pt_regs *registers)
{
    return registers->regs[ARCH_RESULT];
}

static inline __u64 arch_link(const struct pt_regs *registers)
{
    return registers->regs[ARCH_LINK];
}

static inline __u64 arch_frame_pointer(const struct pt_regs *registers)
{
    return registers->regs[ARCH_FP];
}

static inline __u64 arch_goroutine(const struct pt_regs *registers)
{
    return registers->regs[28];
}

static inline void arch_copy_arguments(const struct pt_regs *from, __u64 *to)
{
    __builtin_memcpy(to, from->regs, ARCH_ARGUMENT_COUNT * sizeof *to);
}

static inline int arch_is_user_mode(const struct pt_regs *registers)
{
    return (registers->pstate & 0xf) == 0;
}

static inline int arch_is_in_system_call(const struct pt_regs *registers)
{
    return registers->syscallno >= 0;
}

static inline int arch_is_setting_timer(const struct pt_regs *registers, __u64 *ret_interval)
{
    enum {
        TIMERFD_SETTIME = 86,
        SETITIMER = 103,
        TIMER_SETTIME = 110,
        IO_URING_ENTER = 426
    };
    unsigned long second = registers->regs[1], third = registers->regs[2];
    int call = registers->syscallno;
    *ret_interval = call == SETITIMER ? second : call == TIMER_SETTIME || call == TIMERFD_SETTIME ? third : 0;
    return *ret_interval || call == IO_URING_ENTER;
}

static inline int arch_is_compat_mode(const struct pt_regs *registers)
{
    return registers->pstate >> 4 & 1;
}

/* As of the thread's last switch. */
#define ARCH_THREAD_POINTER(task) ((task)->thread.uw.tp_value)

/*
 * That pointer is at the end of glibc's descriptor, whose size varies by version. The kernel also has the address of
 * the thread's id in it.
 */
#define ARCH_GLIBC_THREAD(task) ((task)->clear_child_tid - 0xd0)

#endif
