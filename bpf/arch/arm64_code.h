/* arm64: machine code without unwind data. x86_64_code.h says what each of these is for. */
#pragma once

#include "bpf/arch/code.h"

#define ARM64_BYTES 4
#define ARM64_ZERO_OR_SP 31

/* 0, which is no instruction, outside the code. */
static inline __u32 arm64_at(const ArchCode *code, size_t at)
{
    __u32 instruction = 0;
    if (at < code->size && code->size - at >= ARM64_BYTES)
        memcpy(&instruction, code->bytes + at, ARM64_BYTES);
    return instruction;
}

static inline __u32 arm64_field(__u32 instruction, unsigned lowest, unsigned bits)
{
    return instruction >> lowest & ((1u << bits) - 1);
}

static inline __s32 arm64_signed_field(__u32 instruction, unsigned lowest, unsigned bits)
{
    return (__s32)(instruction << (32 - lowest - bits)) >> (32 - bits);
}

/* What adr or adrp at `address` gives; 0 for any other instruction. */
static inline __u64 arm64_address_taken(__u32 instruction, __u64 address)
{
    __u64 distance = (__u64)((__s64)arm64_signed_field(instruction, 5, 19) * 4 + arm64_field(instruction, 29, 2));
    if ((instruction & 0x1f000000) != 0x10000000)
        return 0;
    return instruction >> 31 ? (address & ~0xfffull) + (distance << 12) : address + distance;
}

/* Whether it is "add xD, xN, #value" or the same with sub, where either register may be sp. */
static inline bool arm64_adds(__u32 instruction, __s32 *ret_value)
{
    __s32 value = (__s32)(arm64_field(instruction, 10, 12) << 12 * arm64_field(instruction, 22, 1));
    *ret_value = instruction >> 30 & 1 ? -value : value;
    return (instruction & 0xbf800000) == 0x91000000;
}

/* A load or a store of one or two registers at a fixed distance from a base, to which `step` is added afterwards. */
typedef struct Arm64Access {
    bool is_load, is_pair;
    bool is_of_words; /* of whole general registers */
    __u8 first, second, base;
    __s32 distance, step;
} Arm64Access;

static inline bool arm64_accesses(__u32 it, Arm64Access *ret)
{
    __u32 size = it >> 30, is_vector = it >> 26 & 1, operation = arm64_field(it, 22, 2);
    *ret = (Arm64Access){.first = it & 31, .second = it >> 10 & 31, .base = it >> 5 & 31};
    __u32 mode; /* 1: the base moves after the access; 3: before it */
    if ((it & 0x3a000000) == 0x28000000) {
        ret->is_pair = true;
        ret->is_load = operation & 1;
        ret->is_of_words = !is_vector && size == 2;
        ret->distance = arm64_signed_field(it, 15, 7) * (4 << (is_vector ? size : size / 2));
        mode = arm64_field(it, 23, 2);
    } else if ((it & 0x3b000000) == 0x39000000 || (it & 0x3b200000) == 0x38000000) {
        bool is_scaled = it >> 24 & 1;
        ret->is_load = is_vector ? operation & 1 : operation;
        ret->is_of_words = !is_vector && size == 3 && operation < 2;
        ret->distance = is_scaled ? (__s32)(arm64_field(it, 10, 12) << (is_vector && operation > 1 ? 4 : size))
                                  : arm64_signed_field(it, 12, 9);
        mode = is_scaled ? 0 : arm64_field(it, 10, 2);
    } else
        return false;
    ret->step = mode & 1 ? ret->distance : 0;
    ret->distance = mode == 1 ? 0 : ret->distance;
    return true;
}

static inline bool arm64_is_call(__u32 instruction)
{
    return instruction >> 26 == 0x25 || (instruction & 0xfefff000) == 0xd63f0000; /* bl; blr and its signed forms */
}

/* br, and its signed forms. */
static inline bool arm64_is_computed_jump(__u32 instruction)
{
    return (instruction & 0xfefff000) == 0xd61f0000;
}

/* Whether it is b, bl, b.cond, cbz, tbz or their like. */
static inline bool arm64_branches(__u32 instruction, __s32 *ret_distance)
{
    unsigned bits = (instruction & 0x7c000000) == 0x14000000                                ? 26
                    : instruction >> 24 == 0x54 || (instruction & 0x7e000000) == 0x34000000 ? 19
                    : (instruction & 0x7e000000) == 0x36000000                              ? 14
                                                                                            : 0;
    *ret_distance = bits ? arm64_signed_field(instruction, bits == 26 ? 0 : 5, bits) * ARM64_BYTES : 0;
    return bits;
}

static inline bool arm64_is_plain_jump(__u32 instruction)
{
    return instruction >> 26 == 5;
}

/* udf, brk and hlt. */
static inline bool arm64_stops(__u32 instruction)
{
    return instruction >> 16 == 0 || instruction >> 21 == 0x6a1 || instruction >> 21 == 0x6a2;
}

/* The general registers that it may write, with sp as bit 31. Signing the link register does not count. */
static inline __u32 arm64_written(__u32 it)
{
    __u32 to = 1u << (it & 31), plain = to & ~(1u << ARM64_ZERO_OR_SP), base = 1u << (it >> 5 & 31);
    bool is_vector = it >> 26 & 1, sets_flags = it >> 29 & 1;
    Arm64Access access;
    if (arm64_accesses(it, &access)) {
        __u32 loaded = plain | (access.is_pair && access.second != ARM64_ZERO_OR_SP ? 1u << access.second : 0);
        return (access.is_load && !is_vector ? loaded : 0) | (access.step ? base : 0);
    }
    if ((it & 0xbe800000) == 0x0c800000) /* ld1 and its like, with a step */
        return base;
    if ((it & 0x3f000000) == 0x08000000) /* exclusive and ordered accesses */
        return (plain | 1u << (it >> 10 & 31) | 1u << (it >> 16 & 31)) & ~(1u << ARM64_ZERO_OR_SP);
    if ((it & 0x0a000000) == 0x08000000) /* other accesses; stores by an index write nothing */
        return is_vector || (it & 0x3be00c00) == 0x38200800 ? 0 : plain;
    if ((it & 0x1f800000) == 0x11000000 || (it & 0x1fe00000) == 0x0b200000) /* add and sub that can name sp */
        return sets_flags ? plain : to;
    if ((it & 0x1f800000) == 0x12000000) /* and, orr and eor with a constant */
        return arm64_field(it, 29, 2) == 3 ? plain : to;
    if ((it & 0xffa0f800) == 0x04205000) /* addvl */
        return to;
    if ((it & 0x1fe00000) == 0x1a400000) /* ccmp */
        return 0;
    bool leaves_vector =
        ((it & 0x5f20fc00) == 0x1e200000 && !(0x8c >> arm64_field(it, 16, 3) & 1)) || (it & 0xbfe0ec00) == 0x0e002c00;
    bool computes = (it & 0x1c000000) == 0x10000000 || (it & 0x0e000000) == 0x0a000000;
    return arm64_is_call(it) ? 1u << ARCH_LINK : computes || leaves_vector || it >> 21 == 0x6a9 /* mrs */ ? plain : 0;
}

static inline bool arch_is_padding(const ArchCode *code)
{
    for (size_t at = 0; at < code->size; at += ARM64_BYTES)
        if (arm64_at(code, at) && arm64_at(code, at) != ARM64_NOP)
            return false;
    return true;
}

static inline size_t arch_call_length(const ArchCode *code, size_t at)
{
    return at % ARM64_BYTES == 0 && arm64_is_call(arm64_at(code, at)) ? ARM64_BYTES : 0;
}

static inline bool arch_follows_call(const ArchCode *code, size_t at)
{
    return arm64_is_call(arm64_at(code, at - ARM64_BYTES));
}

/* Entries are 16 or 24 bytes, and the first is 32. Each ends with a jump and any nops. */
static inline size_t arch_plt_entry_bytes(const ArchCode *code, size_t at, size_t stated __attribute__((unused)))
{
    size_t end = at + ARM64_BYTES;
    while (end < code->size && !arm64_is_computed_jump(arm64_at(code, end - ARM64_BYTES)))
        end += ARM64_BYTES;
    while (arm64_at(code, end) == ARM64_NOP)
        end += ARM64_BYTES;
    return end - at;
}

/* The first entry pushes two registers, and so does the one for lazy thread-local variables. */
static inline void arch_describe_plt(const ArchCode *code, bool lazy)
{
    code->report(code->context, 0, code->size, unwind_rule_pushed(0));
    for (size_t at = 0; lazy && at < code->size; at += ARM64_BYTES)
        if ((arm64_at(code, at) & 0xffff83e0) == 0xa9bf03e0) /* stp _, _, [sp, #-16]! */
            code->report(code->context, at + ARM64_BYTES, at + arch_plt_entry_bytes(code, at, 0),
                         unwind_rule_pushed(16));
}

/* adrp x16, page; ldr x17, [x16, #offset] */
static inline __u64 arch_plt_slot(const ArchCode *code, size_t at, __u64 address)
{
    at += arm64_is_hint(arm64_at(code, at)) ? ARM64_BYTES : 0;
    __u64 page = arm64_address_taken(arm64_at(code, at), address + at);
    __u32 load = arm64_at(code, at + ARM64_BYTES);
    return page && (load & 0xffc003ff) == 0xf9400211 ? page + arm64_field(load, 10, 12) * sizeof page : 0;
}

/* They are ordinary functions here, whose rules are derived. */
static inline void arch_describe_init(const ArchCode *code __attribute__((unused)))
{
}

static inline bool arm64_saves_link(__u32 instruction)
{
    Arm64Access access;
    return arm64_accesses(instruction, &access) && !access.is_load && access.is_of_words && access.base == ARCH_SP &&
           (access.first == ARCH_LINK || (access.is_pair && access.second == ARCH_LINK));
}

/* A frame pointer is taken to hold from where it is set up to the next function that saves its return address. */
static inline void arch_describe_gap(const ArchCode *code)
{
    for (size_t at = 0, end = 0; at < code->size; at += ARM64_BYTES)
        if (arm64_at(code, at) == 0xd2801168 && arm64_at(code, at + ARM64_BYTES) == 0xd4000001)
            /* rt_sigreturn, also the vDSO's. A return address is looked up one byte earlier. */
            code->report(code->context, at ? at - 1 : 0, at + 8, (UnwindRule){.kind = UNWIND_SIGNAL});
        else if (at >= end && arm64_sets_frame_pointer(arm64_at(code, at))) {
            for (end = at; end < code->size && !arm64_saves_link(arm64_at(code, end));)
                end += ARM64_BYTES;
            code->report(code->context, at, end, unwind_rule_frame_pointer());
        }
}

static inline bool arch_find_musl_clone(const ArchCode *code, ArchStretch *ret_both, ArchStretch *ret_child)
{
    /* mov x8, #220; svc #0; cbz x0, child; ret */
    static const __u32 pattern[] = {0xd2801b88, 0xd4000001, 0xb4000040, 0xd65f03c0};
    const __u8 *found = memmem(code->bytes, code->size, pattern, sizeof pattern);
    size_t at = found ? (size_t)(found - code->bytes) : code->size;
    /* The child calls the thread's function in its second instruction or, if it clears x29 first, in its third. */
    if (code->size - at < sizeof pattern + 16)
        return false;
    *ret_both = (ArchStretch){at + 4, at + 12};
    *ret_child = (ArchStretch){at + sizeof pattern, at + sizeof pattern + 16};
    return true;
}

#define ARCH_CONTEXT_START_NAME "__startcontext"

/* It comes soon after the last jump of setcontext, and may begin with a hint. */
static inline bool arch_find_context_start(const ArchCode *code, ArchStretch *ret)
{
    const size_t longest_gap = 128;
    size_t jump = 0;
    for (size_t at = 0; at < code->size; at += ARM64_BYTES) {
        if (arm64_at(code, at) == 0xd61f0200) /* br x16 */
            jump = at;
        /* mov x0, x19; cbnz x0, setcontext; b exit */
        if (!jump || at - jump > longest_gap || arm64_at(code, at) != 0xaa1303e0 ||
            (arm64_at(code, at + 4) & 0xff80001f) != 0xb5800000 || !arm64_is_plain_jump(arm64_at(code, at + 8)))
            continue;
        size_t start = arm64_is_hint(arm64_at(code, at - ARM64_BYTES)) ? at - ARM64_BYTES : at;
        *ret = (ArchStretch){start - 1, at + 12};
        return true;
    }
    return false;
}

static inline bool arch_is_nop(const ArchCode *code)
{
    return arm64_at(code, 0) == ARM64_NOP;
}
