#include "process/runtimes/interleave.h"

#include "process/runtimes/runtime.h"

#define NO_CALL SIZE_MAX

/* The user frames of a sample that can be trusted. */
typedef struct NativeStack {
    RuntimeKind runtime;
    const Frame *frames;
    size_t first, end;
    bool is_complete; /* no call that runs a frame of the list lies beyond its end */
} NativeStack;

bool interleave_is_call(RuntimeKind runtime, Frame frame)
{
    const RuntimeFacts *facts = runtime_facts_of(frame.file);
    for (size_t i = 0; facts->kind == runtime && i < RUNTIME_MAX_LOOP_PARTS && facts->loop[i].end; i++)
        if (frame.offset >= facts->loop[i].start && frame.offset < facts->loop[i].end)
            return true;
    return false;
}

/* The index of the first call at or after `index`, or the end. */
static size_t find_call(const NativeStack *native, size_t index)
{
    while (index < native->end && !interleave_is_call(native->runtime, native->frames[index]))
        index++;
    return index;
}

static size_t count_calls(const NativeStack *native, size_t from)
{
    size_t count = 0;
    for (size_t i = from; i < native->end; i++)
        count += interleave_is_call(native->runtime, native->frames[i]);
    return count;
}

/* The number of frames in the stretch that begins at this one. */
static size_t stretch_length(const SampleRecord *sample, size_t from)
{
    for (size_t i = from; i < sample->runtime_frames; i++)
        if (sample_runtime_frames(sample)[i] & RUNTIME_ENTRY)
            return i + 1 - from;
    return sample->runtime_frames - from;
}

/* The number of frames in so many of the innermost stretches. */
static size_t frames_in_stretches(const SampleRecord *sample, size_t stretches)
{
    size_t frames = 0;
    for (size_t i = 0; i < stretches; i++)
        frames += stretch_length(sample, frames);
    return frames;
}

static size_t count_stretches(const SampleRecord *sample)
{
    size_t count = 0;
    for (size_t at = 0; at < sample->runtime_frames; at += stretch_length(sample, at))
        count++;
    return count;
}

/* These two give the index of the call that runs the innermost stretch; the end if it lies beyond; or NO_CALL. */
static size_t start_by_anchor(const NativeStack *native, size_t anchor_frame)
{
    if (anchor_frame >= native->end)
        return native->is_complete ? NO_CALL : native->end;
    return interleave_is_call(native->runtime, native->frames[anchor_frame]) ? anchor_frame : NO_CALL;
}

static size_t start_by_count(const NativeStack *native, const SampleRecord *sample, size_t stretches)
{
    size_t innermost = find_call(native, native->first);
    size_t calls = count_calls(native, innermost);
    if (calls <= stretches || sample->flags & SAMPLE_RUNTIME_CUT)
        return innermost;
    /* A call that has no frame linked is at its own start or end, and so it is the leaf. */
    if (calls == stretches + 1 && innermost == native->first && native->is_complete)
        return find_call(native, innermost + 1);
    return NO_CALL;
}

Interleaving interleave_match(const SampleRecord *sample, const WalkedStack *walked)
{
    const Stack *stack = walked->stack;
    UnwindOutcome outcome = walked->outcome;
    NativeStack native = {sample->runtime, stack->frames, walked->first, stack->count, outcome == UNWOUND_WHOLE};
    if (walked->switch_frame < stack->count) {
        native.end = walked->switch_frame + 1;
        native.is_complete = true;
        outcome = UNWOUND_STACK_SWITCH;
    }
    const Interleaving only_native = {native.end, native.end, 0, outcome};
    if (!sample->runtime_frames)
        return only_native;

    size_t stretches = count_stretches(sample);
    size_t start =
        sample->anchor ? start_by_anchor(&native, walked->anchor_frame) : start_by_count(&native, sample, stretches);
    if (start == NO_CALL)
        return only_native;

    size_t calls = count_calls(&native, start);
    /* A sample may meet the list while it is being changed. */
    if (calls < stretches && outcome == UNWOUND_WHOLE)
        return only_native;
    if (calls < stretches && native.is_complete)
        return (Interleaving){start, native.end, frames_in_stretches(sample, calls), outcome};
    if (sample->flags & SAMPLE_RUNTIME_CUT)
        return (Interleaving){start, native.end, sample->runtime_frames, UNWOUND_TOO_DEEP};
    /* A coroutine begins where its library has called its first function. */
    if (calls == stretches && outcome == UNWOUND_STACK_SWITCH)
        outcome = UNWOUND_WHOLE;
    /* The calls of another list may lie between any two of this one's. */
    if (calls > stretches)
        return (Interleaving){start, find_call(&native, start + 1), stretch_length(sample, 0), UNWOUND_STACK_SWITCH};
    return (Interleaving){start, native.end, sample->runtime_frames, outcome};
}
