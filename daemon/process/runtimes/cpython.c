/* Puts the Python frames that BPF has read in the place of the interpreter's function that runs them. */
#include "base/clock.h"
#include "decode/python_code.h"
#include "process/runtimes/runtime.h"

#define MODULE "[python]"
#define MAX_CODE_BYTES (32 * MIB)

/* Until BPF has told of it again, and the samples that wait have been given up. */
#define KEEP_CODE_NS (((uint64_t)1 << PYTHON_EPOCH_BITS) + 30 * NS_PER_S)

typedef struct CodeKey {
    uint64_t key, uid;
} CodeKey;

typedef struct PythonCode {
    CodeKey key;
    CodeFile *function;
    uint64_t told_ns;
    uint32_t minor, first_line, line_bytes;
    uint8_t lines[];
} PythonCode;

typedef struct Python {
    Runtime runtime;
    Map codes;
    size_t code_bytes;
    uint64_t taught_program, taught_ns;
    Buffer name, source, qualified;
    Stack woven;
} Python;

static Runtime *python_create(void)
{
    Python *python = calloc(1, sizeof *python);
    if (python)
        python->codes = MAP_KEYED_BY(CodeKey);
    return python ? &python->runtime : NULL;
}

/* With an estimate of its function's, which other code may share. */
static size_t bytes_of(uint32_t line_bytes)
{
    return sizeof(PythonCode) + line_bytes + 512;
}

static void code_free(Python *python, PythonCode *code)
{
    python->code_bytes -= bytes_of(code->line_bytes);
    code->function->references--;
    free(code);
}

static void python_free(Runtime *runtime)
{
    Python *python = CONTAINER_OF(runtime, Python, runtime);
    MAP_EACH(PythonCode, code, &python->codes)
        code_free(python, code);
    map_release(&python->codes);
    buffer_release(&python->name);
    buffer_release(&python->source);
    buffer_release(&python->qualified);
    free(python);
}

static CodeFile *function_of(Python *python, const PythonCodeRecord *record)
{
    buffer_clear(&python->name);
    buffer_clear(&python->source);
    buffer_clear(&python->qualified);
    python_text_decode(&record->name, &python->name);
    python_text_decode(&record->source, &python->source);
    python_name_qualify(buffer_text(&python->name), buffer_text(&python->source), &python->qualified);
    if (python->name.failed || python->source.failed || python->qualified.failed)
        return NULL;
    return binaries_function(python->runtime.resolver->binaries, MODULE, record->uid, buffer_text(&python->qualified),
                             buffer_text(&python->source));
}

static void python_feed(Runtime *runtime, const Event *event)
{
    Python *python = CONTAINER_OF(runtime, Python, runtime);
    if (event->kind != EVENT_PYTHON_CODE)
        return;
    const PythonCodeRecord *record = (const void *)event;
    CodeKey key = {record->key, record->uid};
    PythonCode *known = map_remove(&python->codes, &key);
    if (known)
        code_free(python, known);
    if (python->code_bytes + bytes_of(record->line_bytes) > MAX_CODE_BYTES)
        return binaries_report(runtime->resolver->binaries,
                               "more than 32 MiB of Python code was sampled in a minute, so some of it has no names");

    CodeFile *function = function_of(python, record);
    AUTO(free) PythonCode *code = function ? malloc(sizeof *code + record->line_bytes) : NULL;
    if (!code)
        return;
    *code = (PythonCode){key, function, event->time_ns, record->minor, record->first_line, record->line_bytes};
    memcpy(code->lines, record->lines, record->line_bytes);
    if (map_put(&python->codes, code) < 0)
        return;
    function->references++;
    python->code_bytes += bytes_of(TAKE(code)->line_bytes);
}

static bool drop_if_old(void *object, void *context)
{
    Python *python = context;
    if (python->runtime.resolver->now_ns < ((PythonCode *)object)->told_ns + KEEP_CODE_NS)
        return false;
    code_free(python, object);
    return true;
}

static void python_sweep(Runtime *runtime)
{
    Python *python = CONTAINER_OF(runtime, Python, runtime);
    map_filter(&python->codes, drop_if_old, python);
}

static bool is_in_loop(Frame frame)
{
    const RuntimeFacts *facts = runtime_facts_of(frame.file);
    for (size_t i = 0; facts->kind == RUNTIME_CPYTHON && i < RUNTIME_MAX_LOOP_PARTS && facts->loop[i].end; i++)
        if (frame.offset >= facts->loop[i].start && frame.offset < facts->loop[i].end)
            return true;
    return false;
}

static void teach(Python *python, const SampleRecord *sample, const CodeFile *file)
{
    Resolver *resolver = python->runtime.resolver;
    const RuntimeFacts *facts = runtime_facts_of(file);
    if (sample->program == python->taught_program && sample->header.time_ns < python->taught_ns + NS_PER_S)
        return;
    python->taught_program = sample->program;
    python->taught_ns = resolver->now_ns;
    if (!facts->python.minor)
        binaries_report(resolver->binaries,
                        "%.512s is Python %.*s, or a build of it, that profd does not know, so its stacks have native "
                        "frames only; CPython 3.9 to 3.14 are known",
                        file->path, (int)sizeof facts->version, facts->version);
    else if (resolver->host)
        resolver->host->teach_python(resolver->host, sample->program, &facts->python);
}

static void push_python(Python *python, const SampleRecord *sample, uint64_t frame)
{
    const PythonCode *code = map_get(&python->codes, &(CodeKey){frame >> PYTHON_KEY_SHIFT, sample->uid});
    Binary *unknown = code ? NULL : binaries_named(python->runtime.resolver->binaries, FILE_USER, MODULE);
    if (code)
        stack_push(&python->woven, code->function,
                   python_line_of(cursor_over(code->lines, code->line_bytes), code->minor, code->first_line,
                                  frame & PYTHON_NO_INSTRUCTION));
    else if (unknown)
        stack_push(&python->woven, &unknown->file, FRAME_NO_OFFSET);
}

/* Each call of the interpreter runs the frames up to one that is marked as an entry. */
static UnwindOutcome weave(Python *python, const SampleRecord *sample, Stack *stack, size_t first, size_t idle_loops,
                           UnwindOutcome outcome)
{
    const __u64 *frame = sample_python_frames(sample), *end = frame + sample->python_frames;
    bool is_cut = sample->flags & SAMPLE_PYTHON_CUT;
    Stack *woven = &python->woven;
    woven->count = 0;
    for (size_t i = first; i < stack->count && (frame < end || !is_cut); i++) {
        if (frame == end || !is_in_loop(stack->frames[i]) || (idle_loops && idle_loops--)) {
            stack_push(woven, stack->frames[i].file, stack->frames[i].offset);
            continue;
        }
        do
            push_python(python, sample, *frame);
        while (!(*frame++ & PYTHON_ENTRY) && frame < end);
    }
    /* Where the native stack ends early, Python's own still tells the callers. */
    if (frame < end)
        stack_push(woven, python->runtime.resolver->stand_ins[STAND_IN_UNMAPPED], FRAME_NO_OFFSET);
    while (frame < end)
        push_python(python, sample, *frame++);

    size_t count = MINIMUM(woven->count, STACK_MAX_FRAMES - 1 - first);
    memcpy(stack->frames + first, woven->frames, count * sizeof(Frame));
    stack->count = first + count;
    return is_cut || count < woven->count ? UNWOUND_TOO_DEEP : outcome;
}

static UnwindOutcome python_finish(Runtime *runtime, Lookup *lookup, Stack *stack, size_t first, UnwindOutcome outcome)
{
    Python *python = CONTAINER_OF(runtime, Python, runtime);
    const SampleRecord *sample = lookup->sample;
    const CodeFile *interpreter = NULL;
    size_t loops = 0, entries = 0;
    for (size_t i = first; i < stack->count; i++)
        if (runtime_facts_of(stack->frames[i].file)->kind == RUNTIME_CPYTHON) {
            interpreter = stack->frames[i].file;
            loops += is_in_loop(stack->frames[i]);
        }
    const PythonLayout *layout = interpreter ? &runtime_facts_of(interpreter)->python : NULL;
    if (layout && (!layout->minor || layout->id != sample->python_layout)) {
        teach(python, sample, interpreter);
        return outcome;
    }
    if (!sample->python_frames)
        return outcome;

    for (size_t i = 0; i < sample->python_frames; i++)
        entries += sample_python_frames(sample)[i] & PYTHON_ENTRY || i + 1 == sample->python_frames;
    /* A sample may meet the list while it is being changed. */
    bool is_cut = sample->flags & SAMPLE_PYTHON_CUT;
    if (outcome == UNWOUND_WHOLE && entries > loops)
        return outcome;
    /* The innermost call may not have linked its frame yet, or no longer. */
    return weave(python, sample, stack, first, outcome == UNWOUND_WHOLE && !is_cut && loops == entries + 1, outcome);
}

const RuntimeModule runtime_cpython = {
    .create = python_create, .free = python_free, .finish = python_finish, .feed = python_feed, .sweep = python_sweep};
