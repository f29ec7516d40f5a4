/* How Go lays out a function's frame. Each architecture has a file. */
#pragma once

#include "binary/cfi_rules.h"
#include "binary/go/pclntab.h"

#include ARCH_CODE_HEADER

/* Emits the rules for a function's code, given the size of its frame along it. */
int go_frames_emit(const GoFunction *function, const ArchCode *code, const GoRuns *runs, CfiEmit emit, void *context);

/* The part of runtime.asmcgocall that has left the goroutine's stack, and has noted how to get back. */
typedef struct GoCall {
    uint32_t from, to;
    UnwindRule rule;
} GoCall;

bool go_frames_find_call(const ArchCode *code, const GoRuns *runs, GoCall *ret);

/* Turns the rule for the function's frame into one that finds that frame through the goroutine. */
static inline UnwindRule go_rule_of_call(UnwindRule frame, uint8_t goroutine_at, uint8_t depth_at)
{
    frame.kind = frame.kind == UNWIND_REGISTER && frame.cfa_offset <= INT16_MAX ? UNWIND_GOROUTINE : UNWIND_UNKNOWN;
    frame.cfa_addend = (int16_t)EXCHANGE(frame.cfa_offset, goroutine_at);
    frame.base_offset = depth_at;
    return frame;
}
