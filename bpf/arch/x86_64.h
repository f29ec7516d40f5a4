/* x86-64: registers, and the frames that the kernel and the ABI lay out. Compiled for BPF and for the host. */
#pragma once

#include <linux/types.h>

#define ARCH_NAME "x86-64"
#define ARCH_UNAME "x86_64"
#define ARCH_ELF_MACHINE 62
#define ARCH_RELOCATION_RELATIVE 8

/* Registers go by their DWARF numbers: rax rdx rcx rbx rsi rdi rbp rsp r8...r15 rip. */
#define ARCH_REGISTER_COUNT 17
#define ARCH_RESULT 0 /* a system call's result */
#define ARCH_BASE 3   /* the second register that frames are found by: glibc's lazy binding keeps its frame in rbx */
#define ARCH_FP 6
#define ARCH_SP 7
#define ARCH_PC 16
#define ARCH_LINK 0xff /* none */
#define ARCH_CALL_PUSHES_BYTES 8

typedef __u32 ArchRegisterSet;

/* The address in a word that a function returns through. */
static inline __u64 arch_return_address(__u64 word, __u64 stack_start __attribute__((unused)))
{
    return word;
}

/* Unwind data says so here: see UNWIND_CLONE. */
static inline int arch_is_new_thread(const __u64 *registers __attribute__((unused)), __u64 code __attribute__((unused)))
{
    return 0;
}

/* Leaves and epilogues keep saved registers in this many bytes below the stack pointer. */
#define ARCH_RED_ZONE 128

/* Where the kernel's signal frame keeps the registers, from the stack pointer in the return trampoline. */
#define ARCH_SIGNAL_FRAME_AT 40

static inline __u32 arch_signal_frame_word(__u32 number)
{
    /* Slots of struct sigcontext, a hex digit for each register from r15 down to rax. */
    const __u64 slots = 0x76543210fa89becdull;
    return number == ARCH_PC ? 16 : (__u32)(slots >> (4 * number)) & 15;
}

/*
 * In a function that keeps a frame pointer, the bytes that it has pushed while that pointer is still, or again, its
 * caller's; otherwise -1. `code` holds the 8 bytes at the program counter.
 */
static inline int arch_bytes_pushed_outside_frame(__u64 code)
{
    if ((code & 0xffffffff) == 0xfa1e0ff3 /* endbr64 */ && ((code >> 32) & 0xff) == 0x55)
        return 0;
    if ((code & 0xff) == 0x55 /* push %rbp */ || (code & 0xff) == 0xc3 /* ret */)
        return 0;
    if ((code & 0xffffff) == 0xe58948 || (code & 0xffffff) == 0xec8b48) /* mov %rsp,%rbp */
        return 8;
    return -1;
}

/* The number of the register at a bit of perf's mask, or -1. */
static inline int arch_register_of_perf(unsigned bit)
{
    const signed char numbers[] = {0, 3, 2, 1, 4, 5, 6, 7, ARCH_PC};
    return bit < sizeof numbers ? numbers[bit] : bit >= 16 && bit < 24 ? (int)bit - 8 : -1;
}

/* For the user registers of a task in the kernel. The instruction copies its return address to rcx. */
static inline int arch_state_is_after_system_call(const __u64 *registers)
{
    return registers[2] == registers[ARCH_PC];
}

/* Stands for the code at a function's first or last instruction, which a breakpoint hides. */
#define ARCH_CODE_OUTSIDE_FRAME 0xc3

/* `condition` is 1 more than the low half of a conditional jump's opcode, or 0 for any other instruction. */
static inline int arch_jump_is_taken(__u32 condition, __u64 flags)
{
    __u64 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1;
    __u64 overflow = flags >> 11 & 1, less = sign ^ overflow;
    __u64 holds = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 | parity << 5 | less << 6 |
                  (less | zero) << 7;
    return !condition || ((holds >> ((condition - 1) / 2 % 8) ^ (condition - 1)) & 1);
}

/*
 * Whether a task that is in the kernel has hit a breakpoint, and its program counter has yet to be set back. `before`
 * holds the two bytes before that, and `top` the word at the stack pointer.
 */
static inline int arch_is_past_breakpoint(const __u64 *registers, __u16 before, __u64 top)
{
    /* Linkers fill the room before a function with the same byte. */
    if (before >> 8 != 0xcc || (before == 0xcccc && registers[ARCH_PC] % 16 == 0))
        return 0;
    /* A push of one byte ends at the same place, once it has been emulated. */
    return top != registers[ARCH_FP] && top != registers[ARCH_BASE] && top != registers[ARCH_RESULT];
}

/* Two functions, at bytes 0 and 2: one begins with an instruction that the kernel emulates, and one that it steps. */
#define ARCH_CALIBRATION_CODE "\x90\xc3\xc3"
#define ARCH_CALIBRATION_STEPPED_AT 2

#define ARCH_ARGUMENT_COUNT 4
#define ARCH_BREAKPOINT_BYTES 1
#define ARCH_LONGEST_INSTRUCTION_BYTES 15

/* From glibc's pthread_self to the values of the thread's first keys. */
#define ARCH_GLIBC_KEYS_AT 0x310

/* The address of a thread's nth chunk of static thread-local storage, which lies below its thread pointer. */
#define ARCH_THREAD_LOCAL_CHUNK(pointer, n, bytes) ((pointer) - ((__u64)(n) + 1) * (bytes))

/* Where Go's own code keeps the running goroutine. */
#define ARCH_GOROUTINE 14

/* Where PHP's interpreter keeps its instruction. */
#define ARCH_PHP_OPLINE 15

#ifdef __bpf__

struct pt_regs {
    unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss;
};

#define ARCH_SAMPLED_REGISTER_BYTES sizeof(struct pt_regs)

struct thread_struct {
    unsigned long fsbase;
} __attribute__((preserve_access_index));

static inline void arch_copy_registers(const struct pt_regs *from, __u64 *to)
{
    to[0] = from->ax, to[1] = from->dx, to[2] = from->cx, to[3] = from->bx;
    to[4] = from->si, to[5] = from->di, to[6] = from->bp, to[7] = from->sp;
    to[8] = from->r8, to[9] = from->r9, to[10] = from->r10, to[11] = from->r11;
    to[12] = from->r12, to[13] = from->r13, to[14] = from->r14, to[15] = from->r15;
    to[16] = from->ip;
}

static inline __u64 arch_program_counter(const struct pt_regs *registers)
{
    return registers->ip;
}

static inline __u64 arch_stack_pointer(const struct pt_regs *registers)
{
    return registers->sp;
}

static inline __u64 arch_flags(const struct pt_regs *registers)
{
    return registers->flags;
}

static inline __u64 arch_result(const struct pt_regs *registers)
{
    return registers->ax;
}

/* The return address of a function that is at its first or last instruction, if that is in a register; otherwise 0. */
static inline __u64 arch_link(const struct pt_regs *registers __attribute__((unused)))
{
    return 0;
}

static inline __u64 arch_frame_pointer(const struct pt_regs *registers)
{
    return registers->bp;
}

/* Where Go keeps the running goroutine. */
static inline __u64 arch_goroutine(const struct pt_regs *registers)
{
    return registers->r14;
}

/* At a function's entry. */
static inline void arch_copy_arguments(const struct pt_regs *from, __u64 *to)
{
    to[0] = from->di, to[1] = from->si, to[2] = from->dx, to[3] = from->cx;
}

static inline int arch_is_user_mode(const struct pt_regs *registers)
{
    return (registers->cs & 3) == 3;
}

/* Whether a task's user registers were saved by a system call, and not by an interrupt or a fault. */
static inline int arch_is_in_system_call(const struct pt_regs *registers)
{
    /* The instruction copies its return address to rcx. A call through rcx that faults has no number. */
    return (long)registers->orig_ax >= 0 && registers->cx == registers->ip;
}

/*
 * Whether a task is in a call that sets a timer which outlasts the call. If that call can give the timer an interval,
 * `ret_interval` is the user address of its two words, and otherwise 0.
 */
static inline int arch_is_setting_timer(const struct pt_regs *registers, __u64 *ret_interval)
{
    enum {
        ALARM = 37,
        SETITIMER = 38,
        TIMER_SETTIME = 223,
        TIMERFD_SETTIME = 286,
        IO_URING_ENTER = 426
    };
    unsigned long call = registers->orig_ax, second = registers->si, third = registers->dx;
    *ret_interval = call == SETITIMER ? second : call == TIMER_SETTIME || call == TIMERFD_SETTIME ? third : 0;
    return *ret_interval || call == ALARM || call == IO_URING_ENTER;
}

/* A 32-bit program. */
static inline int arch_is_compat_mode(const struct pt_regs *registers)
{
    return (registers->cs & 0xffff) == 0x23;
}

#define ARCH_THREAD_POINTER(task) ((task)->thread.fsbase)

/* glibc's pthread_self. */
#define ARCH_GLIBC_THREAD(task) ARCH_THREAD_POINTER(task)

#endif
