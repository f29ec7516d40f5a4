#include "binary/go/rules.h"

#include ARCH_CODE_HEADER

static bool returns_from_signal(const GoFunction *function)
{
    return function->start && string_after(function->name, "runtime.sigreturn");
}

uint32_t go_function_start(const GoFunction *function)
{
    return function->start - returns_from_signal(function);
}

/*
 * The runtime's own tracebacks stop at its signal handler, but the kernel's frame leads on. mcall and morestack leave
 * their goroutine for good, so that another thread may already be running it.
 */
static bool is_root(const GoFunction *function)
{
    return (function->is_first && !string_equal(function->name, "runtime.sigtramp")) ||
           string_equal(function->name, "runtime.mcall") || string_equal(function->name, "runtime.morestack");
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
            return arch_go_frame_set(code, runs->items[i - 1].end, runs->items[i].value);
    return 0;
}

static int emit_runs(const GoFunction *function, const ArchCode *code, const GoRuns *runs, CfiEmit emit, void *context)
{
    UnwindRule switched = unwind_rule_frame_pointer();
    switched.kind = UNWIND_SWITCH;
    uint32_t framed = (uint32_t)find_frame(code, runs), at = 0;
    if (function->moves_stack && !framed)
        return emit(context, function->start, (UnwindRule){.kind = UNWIND_UNKNOWN});

    int r = 0;
    for (const GoRun *run = runs->items; r >= 0 && run < runs->items + runs->count; at = run++->end) {
        uint32_t from = run->value > 0 && framed ? MAXIMUM(at, framed) : run->end;
        uint32_t to = from < run->end ? (uint32_t)arch_go_frame_left(code, run->end, run->value) : run->end;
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

int go_rules_run(const GoTable *table, const GoFunction *function, CfiEmit emit, void *context)
{
    if (returns_from_signal(function))
        return emit(context, go_function_start(function), (UnwindRule){.kind = UNWIND_SIGNAL});
    if (is_root(function))
        return emit(context, function->start, (UnwindRule){.kind = UNWIND_ROOT});

    SCOPED(array_release) GoRuns runs = {0};
    if (go_runs_read(table, function, function->pushed, &runs) < 0)
        return -ENOMEM;
    Cursor file = elf_file_bytes(table->binary);
    cursor_take(&file, function->start);
    Cursor bytes = cursor_take(&file, function->end - function->start);
    ArchCode code = {.bytes = bytes.at, .size = file.failed ? 0 : (size_t)(bytes.end - bytes.at)};
    return emit_runs(function, &code, &runs, emit, context);
}
