#include "binary/go/rules.h"

#include "binary/go/frames.h"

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
    return go_frames_emit(function, &code, &runs, emit, context);
}
