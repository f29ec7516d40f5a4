/*
 * CPython, whose frames bpf/python.h reads. Its interpreter function is _PyEval_EvalFrameDefault.
 *
 * Version 3.9 has no anchor. A subinterpreter has a thread state of its own, and BPF finds only one: up to 3.11 the
 * outer, and from 3.12 the inner. interleave.h says what follows from each.
 */
#include "decode/runtimes/python_code.h"
#include "process/runtimes/interpreter.h"

static uint32_t line_of(const CodeDescription *code, uint32_t position)
{
    return python_line_of(code->lines, code->line_format, code->first_line, position);
}

/* Before its version 1.0, the module had no underscore. */
static bool is_greenlet(const CodeFile *file)
{
    if (runtime_facts_of(file)->kind == RUNTIME_CPYTHON)
        return false;
    const char *name = path_base(file->path);
    return string_after(name, "_greenlet.") || string_after(name, "greenlet.");
}

static const Interpreter python = {
    .kind = RUNTIME_CPYTHON,
    .name = "Python",
    .known_versions = "CPython 3.9 to 3.14",
    .module = "[python]",
    .over_quota = "[python: too many names]",
    .line_of = line_of,
    .switches_stacks = is_greenlet,
};

static Runtime *python_create(void)
{
    return interpreter_create(&python);
}

/* A code object precedes the samples that need it, so none waits. */
static bool python_feed(Runtime *runtime, const RuntimeRecord *base)
{
    const PythonCodeRecord *record = (const void *)base;
    SCOPED(buffer_release) Buffer bare_name = {0}, source = {0}, module = {0}, name = {0};
    python_text_decode(&record->name, &bare_name);
    python_text_decode(&record->source, &source);
    python_text_decode(&record->module, &module);
    python_name_qualify(buffer_text(&bare_name), buffer_text(&source), buffer_text(&module), &name);
    if (bare_name.failed || source.failed || module.failed || name.failed)
        return false;

    CodeDescription code = {
        .key = {record->key, record->uid, RUNTIME_CPYTHON},
        .sent_ns = base->header.time_ns,
        .name = buffer_text(&name),
        .source = buffer_text(&source),
        .first_line = record->first_line,
        .origin = python_source_is_generated(buffer_text(&source)) ? NAME_GENERATED : NAME_FROM_FILE,
        .line_format = record->minor,
        .lines = cursor_over(record->lines, record->line_bytes),
    };
    interpreter_add_code(runtime, &code);
    return false;
}

const RuntimeModule runtime_cpython = {
    .create = python_create,
    .free = interpreter_free,
    .finish = interpreter_finish,
    .feed = python_feed,
};
