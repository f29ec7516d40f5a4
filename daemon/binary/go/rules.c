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

/* Passes a function's rules on, with that of its call in their midst. What follows that has none, up to the next. */
typedef struct Insertion {
    CfiEmit emit;
    void *context;
    GoCall call; /* in the file */
    bool is_done;
} Insertion;

static int insert_call(Insertion *insertion)
{
    if (EXCHANGE(insertion->is_done, true))
        return 0;
    int r = insertion->emit(insertion->context, insertion->call.from, insertion->call.rule);
    return r < 0 ? r : insertion->emit(insertion->context, insertion->call.to, (UnwindRule){.kind = UNWIND_UNKNOWN});
}

static int emit_around_call(void *context, uint32_t offset, UnwindRule rule)
{
    Insertion *insertion = context;
    if (offset >= insertion->call.from && offset <= insertion->call.to)
        return 0;
    int r = offset > insertion->call.to ? insert_call(insertion) : 0;
    return r < 0 ? r : insertion->emit(insertion->context, offset, rule);
}

/* A callback can move the goroutine's stack. The frame pointer then leads into the old one, and so to wrong callers. */
static int emit_call_into_c(const GoFunction *function, const ArchCode *code, const GoRuns *runs, CfiEmit emit,
                            void *context)
{
    Insertion insertion = {.emit = emit, .context = context};
    if (!go_frames_find_call(code, runs, &insertion.call))
        return emit(context, function->start, (UnwindRule){.kind = UNWIND_UNKNOWN});
    insertion.call.from += function->start;
    insertion.call.to += function->start;
    int r = go_frames_emit(function, code, runs, emit_around_call, &insertion);
    return r < 0 ? r : insert_call(&insertion);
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
    /* A wrapper of the same name is an ordinary function. */
    if (function->moves_stack && string_equal(function->name, "runtime.asmcgocall"))
        return emit_call_into_c(function, &code, &runs, emit, context);
    return go_frames_emit(function, &code, &runs, emit, context);
}
