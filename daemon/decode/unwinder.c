#include "decode/unwinder.h"

#define PREFETCH_BYTES 2048
#define CACHE_LINE_BYTES 64

const char *unwind_outcome_name(UnwindOutcome outcome)
{
    static const char *const names[UNWOUND_OUTCOME_COUNT] = {
        [UNWOUND_WHOLE] = "whole",
        [UNWOUND_WAITING] = "waiting",
        [UNWOUND_NO_RULE] = "no_unwind_data",
        [UNWOUND_PAST_COPY] = "past_stack_copy",
        [UNWOUND_NO_MAPPING] = "unknown_mapping",
        [UNWOUND_NO_FILE] = "file_unavailable",
        [UNWOUND_TOO_DEEP] = "too_deep",
        [UNWOUND_FOREIGN] = "foreign_process",
        [UNWOUND_REMAPPED] = "code_replaced",
        [UNWOUND_STACK_SWITCH] = "python_switch",
    };
    return names[outcome];
}

static int read_copy(void *memory, __u64 address, __u64 *words, __u32 bytes)
{
    const SampleRecord *sample = memory;
    uint64_t at = address - sample->stack_address, size = (uint64_t)sample->page_count * SAMPLE_PAGE_SIZE;
    if (at >= size || size - at < bytes || !(sample->pages_present >> (at / SAMPLE_PAGE_SIZE) & 1) ||
        !(sample->pages_present >> ((at + bytes - 1) / SAMPLE_PAGE_SIZE) & 1))
        return -1;
    memcpy(words, sample_stack(sample) + at, bytes);
    return 0;
}

void unwind_prefetch(const SampleRecord *sample)
{
    uint64_t at = sample->state.registers[ARCH_SP] - sample->stack_address;
    uint64_t end = MINIMUM(at + PREFETCH_BYTES, (uint64_t)sample->page_count * SAMPLE_PAGE_SIZE);
    for (; at < end; at += CACHE_LINE_BYTES)
        __builtin_prefetch(sample_stack(sample) + at);
}

/*
 * A large file's table lists no calls. There, a derived rule counts if it has the shape that a frame pointer gives, or
 * leads into V8, whose interpreter calls code that has no frame.
 */
static bool can_be_caller(UnwindRule callee, const Code *code)
{
    if (!callee.is_derived || !code->table || unwind_table_has_call(code->table, code->frame.offset) ||
        unwind_table_find(code->table, code->frame.offset).kind == UNWIND_SIGNAL)
        return true;
    bool has_frame = callee.frame_saved == UNWIND_SAVED_AT_CFA && callee.frame_offset == -16;
    return !code->table->header->call_bytes && (has_frame || code->table->runtime->kind == RUNTIME_V8);
}

/* Whether the anchor lies in a frame that had this stack pointer, and that `caller` has stepped out of. */
static bool holds_anchor(const SampleRecord *sample, uint64_t sp, const UnwindState *caller)
{
    return sample->anchor && sp <= sample->anchor && sample->anchor < caller->registers[ARCH_SP];
}

static inline __attribute__((always_inline)) UnwindOutcome unwind(const SampleRecord *sample, UnwindRead read,
                                                                  void *memory, CodeResolver *resolver, Stack *stack)
{
    UnwindState state = sample->state;
    const __u64 *checked_frames = sample_walked_frames(sample);
    size_t walked = sample->flags & SAMPLE_COPY_FROM_LEAF ? 0 : sample->walked_frames;
    UnwindRule rule = {0};
    bool is_guessed = false;
    resolver->anchor_frame = UNWIND_NO_ANCHOR;
    for (size_t depth = 0; depth < UNWIND_MAX_FRAMES; depth++) {
        uint64_t address = depth < walked ? unwind_frame_address(checked_frames[depth]) : unwind_address(&state);
        Code code = resolver->resolve(resolver, address);
        if (code.state == CODE_WAITING)
            return UNWOUND_WAITING;
        if (!can_be_caller(rule, &code))
            return UNWOUND_NO_RULE;
        if (resolver->addresses && stack->count < STACK_MAX_FRAMES)
            resolver->addresses[stack->count] = address;
        GeneratedStep generated = GENERATED_UNKNOWN;
        if (code.state == CODE_GENERATED && resolver->step_generated)
            generated = resolver->step_generated(
                resolver, &(GeneratedFrame){address, depth < walked ? NULL : &state, read, memory}, stack);
        if (generated == GENERATED_STUCK)
            return UNWOUND_NO_RULE;
        if (generated == GENERATED_STEPPED) {
            rule = (UnwindRule){0};
            is_guessed = true;
            continue;
        }
        if (generated == GENERATED_UNKNOWN && (code.state != CODE_UNMAPPED || depth == 0))
            stack_push(stack, code.frame.file, code.frame.offset);
        if (code.state == CODE_UNMAPPED)
            return is_guessed || (depth >= walked && state.by_frame_pointer) ? UNWOUND_NO_RULE : UNWOUND_NO_MAPPING;
        if (code.state == CODE_UNAVAILABLE)
            return UNWOUND_NO_FILE;

        rule = code.table ? unwind_table_find(code.table, code.frame.offset) : unwind_rule_frame_pointer();
        is_guessed = rule.is_derived;
        if (depth < walked && unwind_add_checksum(address, rule) != checked_frames[depth])
            return UNWOUND_REMAPPED;
        if (depth + 1 == walked && sample->flags & SAMPLE_WALKED_WHOLE)
            return UNWOUND_WHOLE;
        if (depth < walked) {
            if (depth + 1 == sample->anchor_depth)
                resolver->anchor_frame = stack->count - 1;
            continue;
        }
        uint64_t sp = state.registers[ARCH_SP];
        switch (unwind_step(&state, rule, read, memory)) {
        case UNWIND_STEP_CALLER:
            if (holds_anchor(sample, sp, &state))
                resolver->anchor_frame = stack->count - 1;
            break;
        case UNWIND_STEP_ROOT:
            return UNWOUND_WHOLE;
        case UNWIND_STEP_NO_RULE:
            return UNWOUND_NO_RULE;
        case UNWIND_STEP_UNREADABLE:
            return rule.kind == UNWIND_FRAME_POINTER ? UNWOUND_NO_RULE : UNWOUND_PAST_COPY;
        }
    }
    return UNWOUND_TOO_DEEP;
}

UnwindOutcome unwind_sample(const SampleRecord *sample, CodeResolver *resolver, Stack *stack)
{
    return unwind(sample, read_copy, (void *)sample, resolver, stack);
}

typedef struct StackBytes {
    uint64_t address;
    Cursor bytes;
} StackBytes;

static int read_bytes(void *memory, __u64 address, __u64 *words, __u32 bytes)
{
    const StackBytes *copy = memory;
    uint64_t at = address - copy->address, size = (uint64_t)(copy->bytes.end - copy->bytes.at);
    if (at >= size || size - at < bytes)
        return -1;
    memcpy(words, copy->bytes.at + at, bytes);
    return 0;
}

UnwindOutcome unwind_bytes(const UnwindState *state, Cursor bytes, CodeResolver *resolver, Stack *stack)
{
    return unwind(&(SampleRecord){.state = *state}, read_bytes, &(StackBytes){state->registers[ARCH_SP], bytes},
                  resolver, stack);
}
