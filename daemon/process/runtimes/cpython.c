/*
 * CPython, whose frames bpf/python.h reads. Its interpreter function is _PyEval_EvalFrameDefault.
 *
 * Version 3.9 has no anchor. A subinterpreter has a thread state of its own, and BPF joins the lists of two, except in
 * 3.9. interleave.h says what follows from each.
 */
#include "decode/runtimes/python_code.h"
#include "model/runtime_notes.h"
#include "process/runtimes/interleave.h"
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
    .placement = TAIL_INTERLEAVED,
    .name = "Python",
    .known_versions = "CPython 3.9 to 3.14",
    .module = PYTHON_MODULE,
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

/* Whether the word at this place on the stack is where a call in CPython's own file returns to. */
static bool returns_to_python(Lookup *lookup, const GeneratedFrame *frame, uint64_t place)
{
    __u64 word;
    if (frame->read(frame->memory, place, &word, sizeof word) || !address_space_find(lookup->space, word - 1))
        return false;
    Code code = lookup->code.resolve(&lookup->code, word - 1);
    return code.table && code.table->runtime->kind == RUNTIME_CPYTHON;
}

/* `code` is at the next instruction of a trampoline: endbr64, sub $8,%rsp, push %rbp, or ret. */
static bool has_pushed_nothing(uint64_t code)
{
    return (uint32_t)code == 0xfa1e0ff3 || (uint32_t)code == 0x08ec8348 || (uint8_t)code == 0x55 ||
           (uint8_t)code == 0xc3;
}

/* On x86-64 it has one word on the stack while it calls. That is the frame pointer only in some builds. */
static UnwindRule trampoline_rule(Lookup *lookup, const GeneratedFrame *frame)
{
    const __u64 *registers = frame->state->registers;
    if (ARCH_HAS_LINK_REGISTER)
        return unwind_rule_frame_pointer();
    if (frame->state->interrupted && has_pushed_nothing(frame->state->code))
        return unwind_rule_pushed(0);
    if (!returns_to_python(lookup, frame, registers[ARCH_SP] + sizeof(__u64)))
        return (UnwindRule){.kind = UNWIND_UNKNOWN};
    return registers[ARCH_FP] == registers[ARCH_SP] ? unwind_rule_frame_pointer() : unwind_rule_pushed(sizeof(__u64));
}

/* With -X perf, each function has a trampoline that calls the interpreter. The tail names those, so they get no frame.
 */
static GeneratedStep python_step(UNUSED Runtime *runtime, Lookup *lookup, const GeneratedFrame *frame, Stack *stack)
{
    Mapping *mapping = address_space_find(lookup->space, frame->address);
    bool calls_interpreter = stack->count && interleave_is_call(RUNTIME_CPYTHON, stack->frames[stack->count - 1]);
    if (mapping->maker != RUNTIME_CPYTHON && !calls_interpreter)
        return GENERATED_UNKNOWN;
    if (!frame->state)
        return GENERATED_UNKNOWN;
    if (unwind_step(frame->state, trampoline_rule(lookup, frame), frame->read, frame->memory) != UNWIND_STEP_CALLER)
        return GENERATED_UNKNOWN;
    frame->state->by_frame_pointer = false; /* its frame pointer is at the top of its frame */
    mapping->maker = RUNTIME_CPYTHON;
    mapping->lacks_frame_pointers = true;
    return GENERATED_STEPPED;
}

const RuntimeModule runtime_cpython = {
    .create = python_create,
    .free = interpreter_free,
    .step = python_step,
    .finish = interpreter_finish,
    .feed = python_feed,
};
