/* x86-64: machine code without unwind data. */
#pragma once

#include "bpf/arch/code.h"

#define ARCH_PLT_ENTRY_SIZE 16
#define ARCH_ENDBR "\xf3\x0f\x1e\xfa"

/* Whether `pattern` stands at `at`. A '?' matches any byte. */
#define ARCH_MATCH(code, at, pattern) arch_match(code, at, pattern, sizeof(pattern) - 1)

static inline bool arch_match(const ArchCode *code, size_t at, const char *pattern, size_t length)
{
    if (at > code->size || length > code->size - at)
        return false;
    for (size_t i = 0; i < length; i++)
        if (pattern[i] != '?' && (__u8)pattern[i] != code->bytes[at + i])
            return false;
    return true;
}

/* Whether this is only what assemblers and linkers fill alignment with: nops of any length, or int3. */
static inline bool arch_is_padding(const ArchCode *code)
{
    static const char fill[] = "\x00\x0f\x1f\x2e\x40\x44\x66\x80\x84\x90\xcc";
    for (size_t i = 0; i < code->size; i++)
        if (!memchr(fill, code->bytes[i], sizeof fill - 1))
            return false;
    return true;
}

/* The length of the call that stands at `at`, or 0. Prefixes come before it, and so do not matter. */
static inline size_t arch_call_length(const ArchCode *code, size_t at)
{
    if (code->bytes[at] == 0xe8)
        return 5;
    if (code->bytes[at] != 0xff || at + 1 >= code->size || (code->bytes[at + 1] >> 3 & 7) != 2)
        return 0;
    unsigned mode = code->bytes[at + 1] >> 6, base = code->bytes[at + 1] & 7, has_index = mode != 3 && base == 4;
    base = has_index && at + 2 < code->size ? code->bytes[at + 2] & 7 : base;
    return 2 + has_index + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

static inline bool arch_follows_call(const ArchCode *code, size_t at)
{
    for (size_t length = 2; length <= 7 && length <= at; length++)
        if (arch_call_length(code, at - length) == length)
            return true;
    return false;
}

/* The .plt section, for which lld writes no unwind data. `lazy` is false for .plt.sec and .plt.got, which only jump. */
static inline void arch_describe_plt(const ArchCode *code, bool lazy)
{
    code->report(code->context, 0, code->size, unwind_rule_pushed(0));
    if (!lazy || !ARCH_MATCH(code, 0, "\xff\x35"))
        return;
    code->report(code->context, 0, 6, unwind_rule_pushed(8));
    code->report(code->context, 6, ARCH_PLT_ENTRY_SIZE, unwind_rule_pushed(16));

    UnwindRule entries = unwind_rule_pushed(0);
    entries.kind = UNWIND_PLT;
    entries.cfa_addend = ARCH_MATCH(code, ARCH_PLT_ENTRY_SIZE, ARCH_ENDBR) ? 9 : 11;
    code->report(code->context, ARCH_PLT_ENTRY_SIZE, code->size, entries);
}

/* `stated` is the section's size of an entry, or 0. */
static inline size_t arch_plt_entry_bytes(const ArchCode *code __attribute__((unused)),
                                          size_t at __attribute__((unused)), size_t stated)
{
    return stated < 8 ? ARCH_PLT_ENTRY_SIZE : stated < 32 ? stated : 32;
}

/* The address of the GOT slot that the PLT entry at `at` jumps through, or 0. `address` is that of the section. */
static inline __u64 arch_plt_slot(const ArchCode *code, size_t at, __u64 address)
{
    at += ARCH_MATCH(code, at, ARCH_ENDBR) ? 4 : 0;
    at += ARCH_MATCH(code, at, "\xf2") ? 1 : 0;
    if (!ARCH_MATCH(code, at, "\xff\x25????"))
        return 0;
    __s32 displacement;
    memcpy(&displacement, code->bytes + at + 2, sizeof displacement);
    return address + at + 6 + (__u64)(__s64)displacement;
}

/* _init and _fini, each alone in its section. */
static inline void arch_describe_init(const ArchCode *code)
{
    size_t at = ARCH_MATCH(code, 0, ARCH_ENDBR) ? 4 : 0;
    if (!ARCH_MATCH(code, at, "\x48\x83\xec\x08") || !ARCH_MATCH(code, code->size - 5, "\x48\x83\xc4\x08\xc3"))
        return;
    code->report(code->context, 0, code->size, unwind_rule_pushed(0));
    code->report(code->context, at + 4, code->size - 1, unwind_rule_pushed(8));
}

/*
 * GCC's crtbegin.o: two leaves, __do_global_dtors_aux (whose test of a flag stands at `at`), and frame_dummy. Returns
 * where it ends.
 */
static inline size_t arch_describe_crtbegin(const ArchCode *code, size_t at)
{
    const size_t longest = 0x40, leaves = at >= 4 && ARCH_MATCH(code, at - 4, ARCH_ENDBR) ? 0x74 : 0x70;
    size_t pop = at + 10;
    while (pop < at + longest && !ARCH_MATCH(code, pop, "\x01\x5d\xc3"))
        pop++;
    if (pop == at + longest)
        return at + 1;

    size_t end = pop + 3;
    for (size_t jump = end; jump < pop + longest / 2 && end == pop + 3; jump++)
        end = ARCH_MATCH(code, jump, "\xe9?\xff\xff\xff") ? jump + 5 : ARCH_MATCH(code, jump, "\xeb?") ? jump + 2 : end;

    UnwindRule inside = unwind_rule_pushed(8);
    inside.frame_saved = UNWIND_SAVED_AT_CFA;
    inside.frame_offset = -16;
    code->report(code->context, at > leaves ? at - leaves : 0, end, unwind_rule_pushed(0));
    code->report(code->context, at + 10, pop + 2, inside);
    return end;
}

static inline bool arch_sets_frame_pointer(const ArchCode *code, size_t at)
{
    return ARCH_MATCH(code, at, "\x48\x89\xe5") || ARCH_MATCH(code, at, "\x48\x8b\xec") ||
           ARCH_MATCH(code, at, "\x48\x8d\x6c\x24");
}

/* Any other stretch without unwind data. */
static inline void arch_describe_gap(const ArchCode *code)
{
    /* Until code sets up a frame pointer it holds some outer function's, and following that would skip callers. */
    const size_t longest_prologue = 32;
    bool keeps_frames = false;
    for (size_t at = 0, known = 0; at < code->size; at++) {
        if (code->bytes[at] == 0x80 && ARCH_MATCH(code, at, "\x80\x3d????\x00\x75?\x55"))
            at = (known = arch_describe_crtbegin(code, at)) - 1;
        else if (code->bytes[at] != 0x48)
            continue;
        else if (ARCH_MATCH(code, at, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"))
            /* rt_sigreturn. Handlers return to its first byte, and a return address is looked up one byte earlier. */
            code->report(code->context, at ? at - 1 : 0, known = at + 9, (UnwindRule){.kind = UNWIND_SIGNAL});
        else if (!keeps_frames && (keeps_frames = arch_sets_frame_pointer(code, at)))
            code->report(code->context, at > known + longest_prologue ? at - longest_prologue : known, code->size,
                         unwind_rule_frame_pointer());
    }

    /* glibc ends the unwind data of clone and clone3 at the system call, which returns on two stacks. */
    if (ARCH_MATCH(code, 0, "\x0f\x05\x48\x85\xc0\x7c?\x74\x01\xc3")) {
        UnwindRule clone = unwind_rule_pushed(0);
        clone.kind = UNWIND_CLONE;
        code->report(code->context, 0, 10, clone);
    }
}

/* Where `pattern` first stands, or the code's size. */
#define ARCH_SEARCH(code, pattern) arch_search(code, pattern, sizeof(pattern) - 1)

static inline size_t arch_search(const ArchCode *code, const char *pattern, size_t length)
{
    const __u8 *found = memmem(code->bytes, code->size, pattern, length);
    return found ? (size_t)(found - code->bytes) : code->size;
}

/* In musl's __clone: the system call and the test of its result, which both threads run; and the new thread's part. */
static inline bool arch_find_musl_clone(const ArchCode *code, ArchStretch *ret_both, ArchStretch *ret_child)
{
    /* syscall; test %eax,%eax; jne parent; xor %ebp,%ebp; pop %rdi; call *%r9 */
    size_t at = ARCH_SEARCH(code, "\x0f\x05\x85\xc0\x75\x0f\x31\xed\x5f\x41\xff\xd1");
    if (code->size - at < 21)
        return false;
    *ret_both = (ArchStretch){at, at + 6};
    *ret_child = (ArchStretch){at + 6, at + 21};
    return true;
}

#define ARCH_CONTEXT_START_NAME "__start_context"

/*
 * The function of glibc into which that of a fiber returns. makecontext plants the address of its first byte, and a
 * return address is looked up one byte earlier, so the stretch has that byte too.
 */
static inline bool arch_find_context_start(const ArchCode *code, ArchStretch *ret)
{
    /* mov %rbx,%rsp; mov (%rsp),%rdi; test %rdi,%rdi; je */
    size_t at = ARCH_SEARCH(code, "\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff\x74");
    size_t start = at >= 4 && ARCH_MATCH(code, at - 4, ARCH_ENDBR) ? at - 4 : at;
    if (code->size - at < 25 || !start || arch_follows_call(code, start))
        return false;
    *ret = (ArchStretch){start - 1, at + 25};
    return true;
}

/* Whether it starts with the instruction of a mark of profd.h. */
static inline bool arch_is_nop(const ArchCode *code)
{
    return ARCH_MATCH(code, 0, "\x90");
}
