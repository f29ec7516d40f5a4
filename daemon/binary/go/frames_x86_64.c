#include "binary/go/frames.h"

#ifdef __x86_64__

/* Where a Go function whose frame has just grown to `pushed` bytes, at `at`, has a frame pointer of its own; or 0. */
static size_t where_frame_is_set(const ArchCode *code, size_t at, int32_t pushed)
{
    if (pushed == 8 && ARCH_MATCH(code, at - 1, "\x55\x48\x89\xe5"))
        return at + 3;
    /* Before Go 1.21, and in the entries from C, it is stored at the top of a frame that is already there. */
    if (pushed == 8 && ARCH_MATCH(code, at, "\x48\x89\x2c\x24\x48\x8d\x2c\x24"))
        return at + 8;
    if (ARCH_MATCH(code, at, "\x48\x89\x6c\x24?\x48\x8d\x6c\x24?") && code->bytes[at + 4] == pushed - 8)
        return at + 10;
    return ARCH_MATCH(code, at, "\x48\x89\xac\x24????\x48\x8d\xac\x24????") ? at + 16 : 0;
}

/* Where such a frame, which is gone at `end`, has given the frame pointer back: before a last addition, or at `end`. */
static size_t where_frame_is_left(const ArchCode *code, size_t end, int32_t pushed)
{
    return ARCH_MATCH(code, end - 4, "\x48\x83\xc4?") && code->bytes[end - 1] == pushed ? end - 4 : end;
}

static UnwindRule rule_pushed(int32_t bytes, UnwindSaved frame_saved)
{
    if (bytes < 0 || bytes > INT32_MAX / 2)
        return (UnwindRule){.kind = UNWIND_UNKNOWN};
    UnwindRule rule = unwind_rule_pushed(bytes);
    rule.frame_saved = frame_saved;
    rule.frame_offset = unwind_rule_frame_pointer().frame_offset;
    rule.base_saved = UNWIND_SAVED_LOST; /* Go saves no other register for its caller */
    return rule;
}

/* Where the function has saved the frame pointer and set its own, or 0 if it does not. */
static size_t find_frame(const ArchCode *code, const GoRuns *runs)
{
    for (size_t i = 1; i < runs->count; i++)
        if (runs->items[i].value > 0)
            return where_frame_is_set(code, runs->items[i - 1].end, runs->items[i].value);
    return 0;
}

int go_frames_emit(const GoFunction *function, const ArchCode *code, const GoRuns *runs, CfiEmit emit, void *context)
{
    UnwindRule switched = unwind_rule_frame_pointer();
    switched.kind = UNWIND_SWITCH;
    uint32_t framed = (uint32_t)find_frame(code, runs), at = 0;
    if (function->moves_stack && !framed)
        return emit(context, function->start, (UnwindRule){.kind = UNWIND_UNKNOWN});

    int r = 0;
    for (const GoRun *run = runs->items; r >= 0 && run < runs->items + runs->count; at = run++->end) {
        uint32_t from = run->value > 0 && framed ? MAXIMUM(at, framed) : run->end;
        uint32_t to = from < run->end ? (uint32_t)where_frame_is_left(code, run->end, run->value) : run->end;
        UnwindRule outside = rule_pushed(run->value, framed || !run->value ? UNWIND_SAVED_SAME : UNWIND_SAVED_LOST);
        if (at < from)
            r = emit(context, function->start + at, outside);
        if (r >= 0 && from < to)
            r = emit(context, function->start + from,
                     function->moves_stack ? switched : rule_pushed(run->value, UNWIND_SAVED_AT_CFA));
        if (r >= 0 && from < to && to < run->end && function->moves_stack)
            r = emit(context, function->start + to, outside);
    }
    return r;
}

/* It stores the goroutine, and then its stack's end less the stack pointer; later it sets that from rsi. */
bool go_frames_find_call(const ArchCode *code, const GoRuns *runs, GoCall *ret)
{
    uint32_t at = 0;
    while (at < code->size && !ARCH_MATCH(code, at, "\x48\x89\x7c\x24?\x48\x8b\x7f\x08\x48\x29\xd7\x48\x89?\x24"))
        at++;
    bool has_offset = ARCH_MATCH(code, at + 14, "\x7c\x24?");
    uint32_t from = at + 16 + has_offset, to = from;
    while (to < code->size && !ARCH_MATCH(code, to, "\x48\x89\xf4"))
        to++;
    if (to >= code->size || (!has_offset && code->bytes[at + 14] != 0x3c))
        return false;
    *ret = (GoCall){from, to + 3,
                    go_rule_of_call(rule_pushed(go_runs_value(runs, at), UNWIND_SAVED_LOST), code->bytes[at + 4],
                                    has_offset ? code->bytes[at + 16] : 0)};
    return true;
}

#endif
