#include "binary/go/frames.h"

#ifdef __aarch64__

/* The runtime makes it look as if these had been called, with a frame in between that no table describes. */
static bool is_injected(const GoFunction *function)
{
    return string_equal(function->name, "runtime.asyncPreempt") || string_equal(function->name, "runtime.sigpanic") ||
           string_equal(function->name, "runtime.debugCallV2");
}

/* The return address is at the bottom of a frame. Frame pointers do not lead from one of Go's stacks to another. */
static UnwindRule rule_pushed(int32_t bytes)
{
    if (bytes < 0 || bytes > INT16_MAX)
        return (UnwindRule){.kind = UNWIND_UNKNOWN};
    UnwindRule rule = unwind_rule_pushed(bytes);
    rule.base_saved = UNWIND_SAVED_LOST;
    if (bytes) {
        rule.return_register = UNWIND_ON_STACK;
        rule.return_offset = (int16_t)-bytes;
        rule.frame_saved = UNWIND_SAVED_LOST;
    }
    return rule;
}

int go_frames_emit(const GoFunction *function, UNUSED const ArchCode *code, const GoRuns *runs, CfiEmit emit,
                   void *context)
{
    if (function->moves_stack || is_injected(function))
        return emit(context, function->start, (UnwindRule){.kind = UNWIND_UNKNOWN});
    int r = 0;
    for (size_t i = 0; r >= 0 && i < runs->count; i++)
        r = emit(context, function->start + (i ? runs->items[i - 1].end : 0), rule_pushed(runs->items[i].value));
    return r;
}

#endif
