#include "process/runtimes/interpreter.h"

#include "model/frame_owner.h"
#include "process/labeler.h"
#include "process/runtimes/interleave.h"

typedef struct InterpreterState {
    Runtime runtime;
    const Interpreter *interpreter;
    ReaderTeacher teacher;
    Stack merged; /* the frames that replace the outer part of one sample's stack */
} InterpreterState;

Runtime *interpreter_create(const Interpreter *interpreter)
{
    InterpreterState *state = calloc(1, sizeof *state);
    if (!state)
        return NULL;
    state->interpreter = interpreter;
    state->teacher = (ReaderTeacher){.name = interpreter->name, .known_versions = interpreter->known_versions};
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

/* Sets the code's function. It fails as runtime_function_file does. */
static int name_code(InterpreterState *state, const SampleRecord *sample, CachedCode *cached)
{
    if (!code_cache_is_assigned(state->runtime.codes, cached))
        code_cache_assign(state->runtime.codes, cached, labeler_service_key(sample));

    const CodeDescription *code = &cached->code;
    RuntimeFunction function = {state->interpreter->module, code->name, code->source, code->first_line, code->origin};
    NamePayer payer = name_payer_of(sample);
    int r = runtime_function_file(&state->runtime, &payer, &function, &cached->function);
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
    return stack_replace_outer(stack, match->start, merged) ? match->outcome : UNWOUND_TOO_DEEP;
}

/* Whether a program has called the interpreter from functions of its own. A launcher has just _start and main. */
static bool is_embedded(RuntimeKind kind, const Stack *stack, size_t from)
{
    size_t count = 0;
    for (size_t i = from; i < stack->count; i++)
        count +=
            runtime_facts_of(stack->frames[i].file)->kind != kind && !path_is_c_library(stack->frames[i].file->path);
    return count > 2;
}

static UnwindOutcome place_in_one_piece(InterpreterState *state, const Lookup *lookup, Stack *stack, size_t first,
                                        UnwindOutcome outcome)
{
    const SampleRecord *sample = lookup->sample;
    RuntimeKind kind = state->interpreter->kind;
    size_t end = MINIMUM(stack->count, lookup->first_generated_frame), innermost = end, outer = end;
    for (size_t i = first; i < end; i++)
        if (interleave_is_call(kind, stack->frames[i])) {
            innermost = MINIMUM(innermost, i);
            outer = i + 1;
        }
    /* A whole stack without the interpreter is of its start or its end. */
    bool is_found = innermost < stack->count;
    if (!sample->runtime_frames || (!is_found && outcome == UNWOUND_WHOLE))
        return outcome;

    Stack *merged = &state->merged;
    merged->count = 0;
    if (!is_found)
        stack_push(merged, state->runtime.resolver->stand_ins[STAND_IN_UNMAPPED], FRAME_NO_OFFSET);
    for (size_t i = 0; i < sample->runtime_frames; i++) {
        /* A JIT notes its position only before it calls a function that has a frame. */
        uint64_t frame = sample_runtime_frames(sample)[i];
        bool is_stale = i == 0 && innermost == lookup->first_generated_frame && !(frame & RUNTIME_IS_CALLING);
        push_frame(state, sample, frame | (is_stale ? RUNTIME_NO_POSITION : 0));
    }
    bool is_cut = sample->flags & SAMPLE_RUNTIME_CUT;
    if (!is_cut && outcome == UNWOUND_WHOLE && end == stack->count && is_embedded(kind, stack, outer))
        for (size_t i = outer; i < stack->count; i++)
            stack_push(merged, stack->frames[i].file, stack->frames[i].offset);
    if (!stack_replace_outer(stack, innermost, merged) || is_cut)
        return UNWOUND_TOO_DEEP;
    return is_found ? UNWOUND_WHOLE : outcome;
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

    size_t outermost = runtime_find_frame(interpreter->kind, stack, first);
    if (outermost == stack->count && !sample->runtime_frames)
        return outcome;
    if (outermost < stack->count &&
        !runtime_check_layout(runtime, &state->teacher, sample, stack->frames[outermost].file))
        return outcome;
    if (interpreter->placement == TAIL_IN_ONE_PIECE)
        return place_in_one_piece(state, lookup, stack, first, outcome);

    /* Most of a library's own time is before or after the switch. Then all calls are there, up to the next root. */
    size_t anchor_frame = lookup->code.anchor_frame, innermost = find_switch_frame(interpreter, stack, first);
    WalkedStack walked = {stack, first, anchor_frame, innermost, outcome};
    if (innermost < anchor_frame && anchor_frame < stack->count) {
        walked.switch_frame = find_switch_frame(interpreter, stack, anchor_frame);
        Interleaving whole = interleave_match(sample, &walked);
        if (whole.outcome == UNWOUND_WHOLE && whole.runtime_frames == sample->runtime_frames)
            return merge(state, sample, &whole, stack);
        walked.switch_frame = innermost;
    }
    Interleaving match = interleave_match(sample, &walked);
    return merge(state, sample, &match, stack);
}
