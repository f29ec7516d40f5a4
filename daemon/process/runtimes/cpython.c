/* Puts the Python frames that BPF has read in the place of the interpreter's function that runs them. */
#include "base/clock.h"
#include "decode/python_code.h"
#include "process/labeler.h"
#include "process/runtimes/python_cache.h"
#include "process/runtimes/python_calls.h"
#include "process/runtimes/runtime.h"

#define MODULE "[python]"
#define OVER_QUOTA "[python: too many names]"
#define MAX_CODE_BYTES (32 * MIB)

/* Until BPF has told of it again, and the samples that wait have been given up. */
#define KEEP_CODE_NS (((uint64_t)1 << PYTHON_EPOCH_BITS) + 30 * NS_PER_S)

typedef struct Python {
    Runtime runtime;
    PythonCache *cache;
    uint64_t taught_program, taught_ns;
    Stack woven;
} Python;

static Runtime *python_create(void)
{
    AUTO(free) Python *python = calloc(1, sizeof *python);
    if (!python)
        return NULL;
    python->cache = python_cache_new(MAX_CODE_BYTES);
    if (!python->cache)
        return NULL;
    return &TAKE(python)->runtime;
}

static void python_free(Runtime *runtime)
{
    Python *python = CONTAINER_OF(runtime, Python, runtime);
    python_cache_free(python->cache);
    free(python);
}

static void python_feed(Runtime *runtime, const Event *event)
{
    Python *python = CONTAINER_OF(runtime, Python, runtime);
    if (event->kind != EVENT_PYTHON_CODE)
        return;
    bool is_full = python_cache_add(python->cache, (const PythonCodeRecord *)event);
    if (is_full)
        binaries_report(runtime->resolver->binaries,
                        "more than 32 MiB of Python code was sampled in a minute, so some of it has no names, in the "
                        "services that have the most");
}

static void python_sweep(Runtime *runtime)
{
    Python *python = CONTAINER_OF(runtime, Python, runtime);
    uint64_t now_ns = runtime->resolver->now_ns;
    python_cache_expire(python->cache, now_ns - MINIMUM(now_ns, KEEP_CODE_NS));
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

/* Sets the code's function. It fails as runtime_function_file does. */
static int name_code(Python *python, const SampleRecord *sample, PythonCode *code)
{
    if (!python_cache_is_assigned(python->cache, code))
        python_cache_assign(python->cache, code, labeler_service_key(sample));

    NameOrigin origin = python_source_is_generated(code->source) ? NAME_GENERATED : NAME_FROM_FILE;
    RuntimeFunction function = {MODULE, code->name, code->source, code->first_line, origin};
    int r = runtime_function_file(&python->runtime, sample, &function, &code->function);
    if (r < 0)
        return r;
    code->function->references++;
    return 0;
}

static void push_python(Python *python, const SampleRecord *sample, uint64_t frame)
{
    PythonCode *code = python_cache_use(python->cache, (PythonCodeKey){frame >> PYTHON_KEY_SHIFT, sample->uid});
    if (!code)
        return runtime_push_stand_in(&python->runtime, MODULE, &python->woven);
    if (!code->function) {
        int r = name_code(python, sample, code);
        if (r < 0)
            return runtime_push_stand_in(&python->runtime, r == -EDQUOT ? OVER_QUOTA : MODULE, &python->woven);
    }
    Cursor lines = cursor_over(code->lines, code->line_bytes);
    uint32_t line = python_line_of(lines, code->minor, code->first_line, frame & PYTHON_NO_INSTRUCTION);
    stack_push(&python->woven, code->function, line);
}

/* Pushes the frames up to the next entry, in the place of `call`. Returns the frame after them. */
static const __u64 *push_stretch(Python *python, const SampleRecord *sample, const __u64 *frame, const __u64 *end,
                                 Frame call)
{
    if (*frame == PYTHON_EMPTY_CALL) {
        stack_push(&python->woven, call.file, call.offset);
        return frame + 1;
    }
    for (bool is_entry = false; frame < end && !is_entry; frame++) {
        push_python(python, sample, *frame);
        is_entry = *frame & PYTHON_ENTRY;
    }
    return frame;
}

static UnwindOutcome stream_merge(Python *python, const SampleRecord *sample, const PythonMatch *match, Stack *stack)
{
    const __u64 *frame = sample_python_frames(sample), *end = frame + match->python_frames;
    bool is_cut = sample->flags & SAMPLE_PYTHON_CUT;
    Stack *woven = &python->woven;
    woven->count = 0;
    for (size_t i = match->start; i < match->end && (frame < end || !is_cut); i++) {
        Frame native = stack->frames[i];
        if (frame < end && python_is_call(native))
            frame = push_stretch(python, sample, frame, end, native);
        else
            stack_push(woven, native.file, native.offset);
    }
    /* Where the native stack ends early, Python's own still tells the callers. */
    if (frame < end)
        stack_push(woven, python->runtime.resolver->stand_ins[STAND_IN_UNMAPPED], FRAME_NO_OFFSET);
    for (; frame < end; frame++)
        if (*frame != PYTHON_EMPTY_CALL)
            push_python(python, sample, *frame);

    size_t count = MINIMUM(woven->count, STACK_MAX_FRAMES - 1 - MINIMUM(match->start, STACK_MAX_FRAMES - 1));
    memcpy(stack->frames + match->start, woven->frames, count * sizeof(Frame));
    stack->count = match->start + count;
    return count < woven->count ? UNWOUND_TOO_DEEP : match->outcome;
}

/* The file of the outermost frame that is in an interpreter, or NULL. */
static const CodeFile *find_interpreter(const Stack *stack, size_t first)
{
    for (size_t i = stack->count; i-- > first;)
        if (runtime_facts_of(stack->frames[i].file)->kind == RUNTIME_CPYTHON)
            return stack->frames[i].file;
    return NULL;
}

static UnwindOutcome python_finish(Runtime *runtime, Lookup *lookup, Stack *stack, size_t first, UnwindOutcome outcome)
{
    Python *python = CONTAINER_OF(runtime, Python, runtime);
    const SampleRecord *sample = lookup->sample;
    const CodeFile *interpreter = find_interpreter(stack, first);
    if (!interpreter && !sample->python_frames)
        return outcome;
    const PythonLayout *layout = interpreter ? &runtime_facts_of(interpreter)->python : NULL;
    if (layout && (!layout->minor || layout->id != sample->python_layout)) {
        teach(python, sample, interpreter);
        return outcome;
    }
    PythonMatch match = python_match_calls(sample, stack, first, lookup->code.anchor_frame, outcome);
    return stream_merge(python, sample, &match, stack);
}

const RuntimeModule runtime_cpython = {
    .create = python_create, .free = python_free, .finish = python_finish, .feed = python_feed, .sweep = python_sweep};
