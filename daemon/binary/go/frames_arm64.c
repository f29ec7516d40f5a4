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

/* It stores the goroutine, and then its stack's end less the stack pointer; later it sets that from x5. */
bool go_frames_find_call(const ArchCode *code, const GoRuns *runs, GoCall *ret)
{
    static const uint32_t noting[] = {0xf90003e4, 0xf9400484, 0xcb020084, 0xf90007e4}, returning = 0x910000bf;
    uint32_t from = sizeof noting, to;
    while (from < code->size && memcmp(code->bytes + from - sizeof noting, noting, sizeof noting) != 0)
        from += ARM64_BYTES;
    for (to = from; to < code->size && arm64_at(code, to) != returning;)
        to += ARM64_BYTES;
    if (to >= code->size)
        return false;
    *ret = (GoCall){from, to + ARM64_BYTES, go_rule_of_call(rule_pushed(go_runs_value(runs, from)), 0, 8)};
    return true;
}

#endif
