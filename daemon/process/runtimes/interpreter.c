#include "process/runtimes/interpreter.h"

#include "base/clock.h"
#include "base/log.h"
#include "process/labeler.h"
#include "process/runtimes/interleave.h"

typedef struct InterpreterState {
    Runtime runtime;
    const Interpreter *interpreter;
    uint64_t taught_program, taught_ns;
    LogLimit log_limit;
    Stack merged; /* the frames that replace the outer part of one sample's stack */
} InterpreterState;

Runtime *interpreter_create(const Interpreter *interpreter)
{
    InterpreterState *state = calloc(1, sizeof *state);
    if (!state)
        return NULL;
    state->interpreter = interpreter;
    return &state->runtime;
}

void interpreter_free(Runtime *runtime)
{
    free(CONTAINER_OF(runtime, InterpreterState, runtime));
}

void interpreter_add_code(Runtime *runtime, const CodeDescription *code)
{
    const InterpreterState *state = CONTAINER_OF(runtime, InterpreterState, runtime);
    bool is_full = code_cache_add(runtime->codes, code);
    if (is_full)
        binaries_report(runtime->resolver->binaries,
                        "more than 32 MiB of %s code was sampled in a minute, so some of it has no names, in the "
                        "services that have the most",
                        state->interpreter->name);
}

/* The samples that are on their way still lack a tail, so a program is taught at most once a second. */
static void teach(InterpreterState *state, const SampleRecord *sample, const CodeFile *file)
{
    if (sample->program == state->taught_program && sample->header.time_ns < state->taught_ns + NS_PER_S)
        return;
    Resolver *resolver = state->runtime.resolver;
    state->taught_program = sample->program;
    state->taught_ns = resolver->now_ns;

    const Interpreter *interpreter = state->interpreter;
    const RuntimeFacts *facts = runtime_facts_of(file);
    if (!facts->layout.id) {
        binaries_report(resolver->binaries,
                        "%.512s is %s %.*s, or a build of it, that profd does not know, so its stacks have native "
                        "frames only; %s are known",
                        file->path, interpreter->name, (int)sizeof facts->version, facts->version,
                        interpreter->known_versions);
        return;
    }
    if (!resolver->host)
        return;

    RuntimeLayout layout = facts->layout;
    layout.runtime = (uint16_t)interpreter->kind;
    resolver->host->teach_layout(resolver->host, sample->program, &layout);
    if (log_limit_allows(&state->log_limit))
        log_debug("process %u runs %s %.*s from %s; samples of its program have native frames only until now",
                  sample->pid, interpreter->name, (int)sizeof facts->version, facts->version, file->path);
}

/* Sets the code's function. It fails as runtime_function_file does. */
static int name_code(InterpreterState *state, const SampleRecord *sample, CachedCode *cached)
{
    if (!code_cache_is_assigned(state->runtime.codes, cached))
        code_cache_assign(state->runtime.codes, cached, labeler_service_key(sample));

    const CodeDescription *code = &cached->code;
    RuntimeFunction function = {state->interpreter->module, code->name, code->source, code->first_line, code->origin};
    int r = runtime_function_file(&state->runtime, sample, &function, &cached->function);
    if (r < 0)
        return r;
    cached->function->references++;
    return 0;
}

static void push_frame(InterpreterState *state, const SampleRecord *sample, uint64_t frame)
{
    const Interpreter *interpreter = state->interpreter;
    CodeKey key = {frame >> RUNTIME_KEY_SHIFT, sample->uid, interpreter->kind};
    CachedCode *cached = code_cache_use(state->runtime.codes, key);
    if (!cached)
        return runtime_push_stand_in(&state->runtime, interpreter->module, &state->merged);
    if (!cached->function) {
        int r = name_code(state, sample, cached);
        if (r == -EDQUOT)
            return runtime_push_stand_in(&state->runtime, interpreter->over_quota, &state->merged);
        if (r < 0)
            return runtime_push_stand_in(&state->runtime, interpreter->module, &state->merged);
    }
    stack_push(&state->merged, cached->function, interpreter->line_of(&cached->code, frame & RUNTIME_NO_POSITION));
}

/* Pushes the frames up to the next entry, in the place of `call`. Returns the frame after them. */
static const __u64 *push_stretch(InterpreterState *state, const SampleRecord *sample, const __u64 *frame,
                                 const __u64 *end, Frame call)
{
    if (*frame == RUNTIME_EMPTY_CALL) {
        stack_push(&state->merged, call.file, call.offset);
        return frame + 1;
    }
    for (bool is_entry = false; frame < end && !is_entry; frame++) {
        push_frame(state, sample, *frame);
        is_entry = *frame & RUNTIME_ENTRY;
    }
    return frame;
}

static UnwindOutcome merge(InterpreterState *state, const SampleRecord *sample, const Interleaving *match, Stack *stack)
{
    const __u64 *frame = sample_runtime_frames(sample), *end = frame + match->runtime_frames;
    bool is_cut = sample->flags & SAMPLE_RUNTIME_CUT;
    Stack *merged = &state->merged;
    merged->count = 0;
    for (size_t i = match->start; i < match->end && (frame < end || !is_cut); i++) {
        Frame native = stack->frames[i];
        if (frame < end && interleave_is_call(state->interpreter->kind, native))
            frame = push_stretch(state, sample, frame, end, native);
        else
            stack_push(merged, native.file, native.offset);
    }
    /* Where the native stack ends early, the tail still tells the callers. */
    if (frame < end)
        stack_push(merged, state->runtime.resolver->stand_ins[STAND_IN_UNMAPPED], FRAME_NO_OFFSET);
    for (; frame < end; frame++)
        if (*frame != RUNTIME_EMPTY_CALL)
            push_frame(state, sample, *frame);

    size_t count = MINIMUM(merged->count, STACK_MAX_FRAMES - 1 - MINIMUM(match->start, STACK_MAX_FRAMES - 1));
    memcpy(stack->frames + match->start, merged->frames, count * sizeof(Frame));
    stack->count = match->start + count;
    return count < merged->count ? UNWOUND_TOO_DEEP : match->outcome;
}

/* The file of the outermost frame that is in this runtime, or NULL. */
static const CodeFile *find_runtime_file(RuntimeKind kind, const Stack *stack, size_t first)
{
    for (size_t i = stack->count; i-- > first;)
        if (runtime_facts_of(stack->frames[i].file)->kind == kind)
            return stack->frames[i].file;
    return NULL;
}

/* See WalkedStack. In a switch, the callers of that frame are being overwritten. */
static size_t find_switch_frame(const Interpreter *interpreter, const Stack *stack, size_t first)
{
    for (size_t i = first; interpreter->switches_stacks && i < stack->count; i++)
        if (interpreter->switches_stacks(stack->frames[i].file))
            return i;
    return stack->count;
}

UnwindOutcome interpreter_finish(Runtime *runtime, Lookup *lookup, Stack *stack, size_t first, UnwindOutcome outcome)
{
    InterpreterState *state = CONTAINER_OF(runtime, InterpreterState, runtime);
    const Interpreter *interpreter = state->interpreter;
    const SampleRecord *sample = lookup->sample;
    /* A program has one reader. If it embeds several interpreters, the first to be seen keeps it. */
    if (sample->runtime != RUNTIME_NONE && sample->runtime != interpreter->kind)
        return outcome;

    const CodeFile *file = find_runtime_file(interpreter->kind, stack, first);
    if (!file && !sample->runtime_frames)
        return outcome;
    if (file && (!sample->layout_id || runtime_facts_of(file)->layout.id != sample->layout_id)) {
        teach(state, sample, file);
        return outcome;
    }

    WalkedStack walked = {stack, first, lookup->code.anchor_frame, find_switch_frame(interpreter, stack, first),
                          outcome};
    Interleaving match = interleave_match(sample, &walked);
    return merge(state, sample, &match, stack);
}
