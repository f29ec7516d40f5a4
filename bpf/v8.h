/*
 * Notes the function of each JavaScript frame. Those are on the native stack and keep frame pointers, but all that they
 * hold is a closure, which the collector may move a moment later. Its SharedFunctionInfo is old and seldom moves, so a
 * worker can read the rest afterwards.
 *
 * A frame of C++ may look like one of JavaScript. The daemon tells them apart, and uses the tail only where it fits the
 * frames that it has unwound itself. So the guesses here can cost a name, and never give a wrong one.
 */
#pragma once

#include "bpf/reader.h"
#include "bpf/v8_records.h"

/* The words around a frame pointer, from frame-constants.h. */
typedef struct V8Slots {
    __u64 bytecode_offset, bytecode, argument_count, function, context;
    __u64 callers_frame, return_address;
} V8Slots;

#define V8_MOST_FRAME_BYTES (1 << 20)
#define V8_SEARCHED_WORDS 1024
#define V8_CHUNK_WORDS 32

typedef struct v8_scratch {
    __u64 frame, address; /* of the next frame */
    __u64 anchor;
    __u32 words, is_whole;
    V8Slots slots;
    __u64 chunk[V8_CHUNK_WORDS];
} V8Walk;

static __always_inline const V8Layout *v8_layout(const Reader *reader)
{
    return (const V8Layout *)reader->tail->layout.bytes;
}

static __always_inline int v8_is_object(__u64 word)
{
    return (word & V8_TAG_MASK) == V8_OBJECT_TAG && !(word >> V8_ADDRESS_BITS);
}

/* Its key, or 0 if it is no function. While the collector moves one, the first word has its new address. */
static __always_inline __u64 v8_read_function(const Reader *reader, int is_other, __u64 function)
{
    const V8Layout *layout = v8_layout(reader);
    __u64 map = reader_word(reader, is_other, function - V8_OBJECT_TAG);
    if (!v8_is_object(map))
        map = reader_word(reader, is_other, map);
    __u16 type = (__u16)reader_word(reader, is_other, map - V8_OBJECT_TAG + V8_MAP_TYPE_AT);
    if ((__u16)(type - layout->types[V8_FUNCTION]) >= V8_FUNCTION_TYPES)
        return 0;
    __u64 shared = reader_word(reader, is_other, function - V8_OBJECT_TAG + layout->function_shared);
    if (!v8_is_object(shared))
        return 0;
    return v8_function_key(shared, reader_word(reader, is_other, shared - V8_OBJECT_TAG + layout->shared_stamp));
}

/* Whether a word that lies at `address` may point to a caller's frame. */
static __always_inline int v8_may_be_frame(__u64 word, __u64 address)
{
    return word - address < V8_MOST_FRAME_BYTES && word % 8 == 0;
}

/* A ReaderStep that reads one frame. */
static __always_inline long v8_step(__u32 index, const Reader *reader, int is_other)
{
    V8Walk *walk = reader->scratch;
    const V8Slots *slots = &walk->slots;
    __u64 frame = walk->frame;
    if (walk->words >= RUNTIME_MAX_FRAMES || reader_is_out_of_time(reader, is_other, index) ||
        reader_copy(reader, is_other, &walk->slots, sizeof walk->slots,
                    frame - __builtin_offsetof(V8Slots, callers_frame)))
        return 1;

    /* What lies below the stack pointer is left from an earlier call. */
    __u64 depth = frame - reader->sample->state.registers[ARCH_SP];
    __u64 key = depth >= 16 && v8_is_object(slots->context) && v8_is_object(slots->function)
                    ? v8_read_function(reader, is_other, slots->function)
                    : 0;
    if (key) {
        __u64 is_interpreted = depth >= 40 && v8_is_object(slots->bytecode) && !(__u32)slots->bytecode_offset;
        __u64 at = walk->words;
        barrier_var(at);
        at &= RUNTIME_MAX_FRAMES - 2;
        *(V8Frame *)&reader->tail->frames[at] =
            (V8Frame){key, (__u32)walk->address, is_interpreted ? (__u32)(slots->bytecode_offset >> 32) : 0};
        walk->words += 2;
        walk->anchor = walk->anchor ?: frame;
    }
    walk->address = slots->return_address;
    walk->frame = slots->callers_frame;
    walk->is_whole = !v8_may_be_frame(walk->frame, frame + 16);
    return walk->is_whole;
}

/* Whether two frames in a row begin there. No return address points into the stack. */
static __always_inline int v8_is_chain(const Reader *reader, int is_other, __u64 frame)
{
    __u64 caller = reader_word(reader, is_other, frame), return_address = reader_word(reader, is_other, frame + 8);
    return v8_may_be_frame(caller, frame + 16) && return_address >= READER_LOWEST_ADDRESS &&
           return_address - (frame - V8_MOST_FRAME_BYTES) > 2 * V8_MOST_FRAME_BYTES &&
           v8_may_be_frame(reader_word(reader, is_other, caller), caller + 16);
}

/* A ReaderStep that looks for the frame pointer where a library that has other uses for its register has saved it. */
static __always_inline long v8_try_word(__u32 index, const Reader *reader, int is_other)
{
    V8Walk *walk = reader->scratch;
    __u64 at = index;
    barrier_var(at);
    __u64 address = reader->sample->state.registers[ARCH_SP] + at * sizeof(__u64);
    if (at % V8_CHUNK_WORDS == 0 && reader_copy(reader, is_other, walk->chunk, sizeof walk->chunk, address))
        return 1;
    __u64 word = walk->chunk[at % V8_CHUNK_WORDS];
    if (!v8_may_be_frame(word, address) || !v8_is_chain(reader, is_other, word))
        return 0;
    walk->frame = word;
    return 1;
}

READER_DEFINE_STEP(v8_try_word)
READER_DEFINE_STEP(v8_step)

static __always_inline void v8_walk(Reader *reader, int is_other)
{
    V8Walk *walk = reader->scratch;
    SampleRecord *sample = reader->sample;
    __builtin_memset(walk, 0, __builtin_offsetof(V8Walk, slots));
    __u64 frame = sample->state.registers[ARCH_FP];
    if (v8_may_be_frame(frame, sample->state.registers[ARCH_SP]) && v8_is_chain(reader, is_other, frame))
        walk->frame = frame;
    else
        reader_loop(reader, V8_SEARCHED_WORDS, READER_STEP(v8_try_word, is_other));
    if (!walk->frame)
        return;

    reader_loop(reader, UNWIND_MAX_FRAMES, READER_STEP(v8_step, is_other));
    sample->anchor = walk->anchor;
    sample->runtime_frames = (__u16)walk->words;
    sample->flags |= walk->is_whole ? 0 : SAMPLE_RUNTIME_CUT;
}
