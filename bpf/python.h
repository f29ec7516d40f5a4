/*
 * Reads a thread's Python frames. Their names go to the daemon at once, so they outlive the process. No address in the
 * interpreter is needed: its thread state is among the thread's own keys. So what the daemon has learnt from one run of
 * a program holds for every other, from its first sample.
 */
#pragma once

#include "bpf/python_records.h"
#include "bpf/reader.h"

#define PYTHON_TEXT_END_WORDS 4
#define PYTHON_OWNED_BY_INTERPRETER 3 /* and above: a frame that only marks a call from C */
#define PYTHON_THREAD_KEY_WORDS 64 /* glibc keeps the values of a thread's first 32 keys, each after a small number */
#define PYTHON_MUSL_KEYS_AT 128    /* from its pthread_self to the address of their values, on x86-64 */
#define PYTHON_THREAD_NEXT_AT 8
#define PYTHON_THREAD_INTERPRETER_AT 16
#define PYTHON_MOST_THREAD_STATES 128

typedef struct python_scratch {
    __u64 thread_pointer, thread_state, frame;
    __u64 outer_frame;                    /* the innermost of another interpreter, which has called this list's */
    __u64 interpreter, candidate;         /* of the search for that */
    __u64 globals;                        /* of the last frame */
    __u64 anchor;                         /* see SampleRecord */
    __u64 code, key, source, source_hash; /* of the last frame, and often of the next */
    __u32 count, is_whole;
    __u64 keys[PYTHON_THREAD_KEY_WORDS];
    __u64 text_end[PYTHON_TEXT_END_WORDS];
    __u8 object[PYTHON_OBJECT_BYTES + 8], text[PYTHON_OBJECT_BYTES + 8];
    PythonCodeRecord record;
} PythonWalk;

static __always_inline const PythonLayout *python_layout(const Reader *reader)
{
    return (const PythonLayout *)reader->tail->layout.bytes;
}

/* Reads up to the last `most` bytes of a string. Returns how many, and above 16 bits its characters' width; or 0. */
static __always_inline __u32 python_read_text(const Reader *reader, int is_other, void *to, __u32 most, __u64 address)
{
    PythonWalk *walk = reader->scratch;
    const PythonLayout *layout = python_layout(reader);
    if (reader_read(reader, is_other, walk->text, layout->ascii_data, PYTHON_OBJECT_BYTES, address))
        return 0;
    __u32 state = READER_MEMBER(__u32, walk->text, layout->text_state) >> layout->text_kind_shift;
    __u64 width = state & 7, is_compact = state >> 3 & 1, is_ascii = state >> 4 & 1;
    __u64 all = READER_MEMBER(__u64, walk->text, layout->item_count) * width, bytes = all < most ? all : most;
    address += (is_ascii ? layout->ascii_data : layout->wide_data) + all - bytes;
    if (!is_compact || !bytes || reader_read(reader, is_other, to, bytes, most, address))
        return 0;
    return (__u32)(bytes | width << 16);
}

/* Python reuses addresses at once, so a string's address says little. */
static __always_inline __u64 python_hash_text(const Reader *reader, int is_other, __u64 address)
{
    PythonWalk *walk = reader->scratch;
    __builtin_memset(walk->text_end, 0, sizeof walk->text_end);
    python_read_text(reader, is_other, walk->text_end, sizeof walk->text_end, address);
    __u64 hash = reader_mix(address, READER_MEMBER(__u64, walk->text, python_layout(reader)->item_count));
    for (int i = 0; i < PYTHON_TEXT_END_WORDS; i++)
        hash = reader_mix(hash, walk->text_end[i]);
    return hash;
}

/*
 * The address of the value that was put into a dictionary first, from its struct _dictkeysobject. That has a head, a
 * hash table of indices, and then the entries in the order of their insertion.
 */
static __always_inline __u64 python_first_value(const Reader *reader, int is_other, __u64 dict)
{
    const PythonLayout *layout = python_layout(reader);
    __u64 keys = reader_word(reader, is_other, dict + layout->dict_keys);
    __u64 shape = reader_word(reader, is_other, keys + 8);
    __u64 value_at;
    if (layout->minor >= 11) {
        /* The word holds dk_log2_size, dk_log2_index_bytes and dk_kind. Only the entries of kind 0 have a hash. */
        __u64 index_bytes = 1ull << (shape >> 8 & 31);
        __u64 has_hash = ((shape >> 16 & 0xff) - 1) >> 63;
        value_at = 32 + index_bytes + 8 * has_hash + 8;
    } else {
        /* The word is dk_size. An index has one byte in a table of fewer than 256, and otherwise two. */
        __u64 is_wide = (0xff - shape) >> 63;
        value_at = 40 + (shape << is_wide) + 16;
    }
    return reader_word(reader, is_other, keys + value_at);
}

/* Returns whether it could be read. */
static __always_inline int python_copy_text(const Reader *reader, int is_other, PythonText *to, __u64 address)
{
    __u32 size_and_width = python_read_text(reader, is_other, to->bytes, PYTHON_TEXT_BYTES, address);
    to->size = (__u16)size_and_width;
    to->width = (__u16)(size_and_width >> 16);
    return size_and_width != 0;
}

/* Of the code object that has just been read. Returns whether the daemon has it now. */
static __always_inline int python_send_code(const Reader *reader, int is_other, __u64 key)
{
    PythonWalk *walk = reader->scratch;
    PythonCodeRecord *record = &walk->record;
    const PythonLayout *layout = python_layout(reader);
    if (!reader_may_send())
        return 0;
    if (!python_copy_text(reader, is_other, &record->name, READER_MEMBER(__u64, walk->object, layout->code_name)))
        return 0;
    python_copy_text(reader, is_other, &record->source, walk->source);
    python_copy_text(reader, is_other, &record->module, python_first_value(reader, is_other, walk->globals));

    __u64 lines = READER_MEMBER(__u64, walk->object, layout->code_lines);
    __u64 bytes = reader_word(reader, is_other, lines + layout->item_count);
    bytes = bytes < PYTHON_MAX_LINE_BYTES ? bytes : PYTHON_MAX_LINE_BYTES;
    if (bytes && reader_read(reader, is_other, record->lines, bytes, PYTHON_MAX_LINE_BYTES, lines + layout->bytes_data))
        bytes = 0;
    record->key = key;
    record->uid = reader->sample->uid;
    record->first_line = READER_MEMBER(__u32, walk->object, layout->code_first_line);
    record->minor = layout->minor;
    record->line_bytes = (__u32)bytes;
    bytes = (__builtin_offsetof(PythonCodeRecord, lines) + bytes + 7) & ~7ull;
    record->base = (RuntimeRecord){{(__u32)bytes, RECORD_RUNTIME, reader->sample->header.time_ns}, RUNTIME_CPYTHON, 0};
    barrier_var(bytes);
    return bytes <= sizeof *record && reader_send(&record->base, bytes);
}

#define PYTHON_KEY_OF_HELPER 1

/* 0 if the object cannot be read. */
static __always_inline __u64 python_key_of(const Reader *reader, int is_other, __u64 code)
{
    PythonWalk *walk = reader->scratch;
    const PythonLayout *layout = python_layout(reader);
    if (reader_read(reader, is_other, walk->object, layout->code_bytes, PYTHON_OBJECT_BYTES, code))
        return 0;
    __u64 source = READER_MEMBER(__u64, walk->object, layout->code_source);
    __u64 name = READER_MEMBER(__u64, walk->object, layout->code_name);
    /* From 3.13 a frame that Python never shows lies below __init__, and has that as its file too. */
    if (source == name && layout->minor >= 13)
        return PYTHON_KEY_OF_HELPER;
    if (source != walk->source) {
        walk->source = source;
        walk->source_hash = python_hash_text(reader, is_other, source);
    }

    __u64 hash = reader_mix(reader_mix(walk->source_hash, code), python_hash_text(reader, is_other, name));
    hash = reader_mix(hash, READER_MEMBER(__u64, walk->object, layout->code_lines));
    hash = reader_mix(hash,
                      READER_MEMBER(__u32, walk->object, layout->code_first_line) | (__u64)reader->sample->uid << 32);
    hash = reader_mix(hash, READER_MEMBER(__u32, walk->object, layout->item_count));
    __u64 key = hash >> RUNTIME_KEY_SHIFT;

    __u32 *seen = reader_seen_slot(key);
    __u32 mark = reader_seen_mark(reader, key);
    if (*seen != mark && !python_send_code(reader, is_other, key))
        return 0;
    *seen = mark;
    return key;
}

/* From 3.12, each call of the interpreter ends its part of the list with an entry frame on its own native stack. */
static __always_inline void python_end_call(const Reader *reader, __u64 entry_frame)
{
    PythonWalk *walk = reader->scratch;
    walk->anchor = walk->anchor ?: entry_frame;
    __u64 last = walk->count - 1;
    barrier_var(last);
    if (last < RUNTIME_MAX_FRAMES && !(reader->tail->frames[last] & RUNTIME_ENTRY)) {
        reader->tail->frames[last] |= RUNTIME_ENTRY;
        return;
    }
    __u64 next = walk->count;
    barrier_var(next);
    reader->tail->frames[next % RUNTIME_MAX_FRAMES] = RUNTIME_EMPTY_CALL;
    walk->count++;
}

/* A ReaderStep that reads one frame. */
static __always_inline long python_step(__u32 index, const Reader *reader, int is_other)
{
    PythonWalk *walk = reader->scratch;
    const PythonLayout *layout = python_layout(reader);
    if (!walk->frame) {
        walk->frame = walk->outer_frame;
        walk->outer_frame = 0;
    }
    walk->is_whole = !walk->frame;
    if (walk->is_whole || walk->count >= RUNTIME_MAX_FRAMES)
        return 1;
    if (reader_is_out_of_time(reader, is_other, index))
        return 1;
    if (reader_read(reader, is_other, walk->object, layout->frame_bytes, PYTHON_OBJECT_BYTES, walk->frame))
        return 1;

    __u64 address = walk->frame;
    walk->frame = READER_MEMBER(__u64, walk->object, layout->frame_previous);
    walk->globals = READER_MEMBER(__u64, walk->object, layout->frame_globals);
    __u64 code = READER_MEMBER(__u64, walk->object, layout->frame_code) & ~3ull; /* 3.14 keeps a tag there */
    __s64 instruction = READER_MEMBER(__s64, walk->object, layout->frame_instruction);
    __u64 mark = READER_MEMBER(__u8, walk->object, layout->frame_mark), frame = 0;
    if (layout->minor >= 12 && mark >= PYTHON_OWNED_BY_INTERPRETER) {
        python_end_call(reader, address);
        return 0;
    }
    if (layout->minor >= 11) {
        instruction = (instruction - (__s64)code - layout->code_instructions) >> 1;
        frame = layout->minor == 11 && mark ? RUNTIME_ENTRY : 0;
    } else {
        instruction = (__s32)instruction >> (layout->minor == 9);
        frame = RUNTIME_ENTRY;
    }
    if (instruction == -1) /* the frame has yet to start */
        instruction = 0;
    frame |= (__u64)instruction < RUNTIME_NO_POSITION ? instruction : RUNTIME_NO_POSITION;

    __u64 at = walk->count;
    barrier_var(at);
    reader->tail->frames[at % RUNTIME_MAX_FRAMES] = frame;
    if (code != walk->code) {
        walk->code = code;
        walk->key = python_key_of(reader, is_other, code);
    }
    at = walk->count;
    barrier_var(at);
    reader->tail->frames[at % RUNTIME_MAX_FRAMES] |= walk->key << RUNTIME_KEY_SHIFT;
    walk->count += walk->key != PYTHON_KEY_OF_HELPER;
    return 0;
}

/* A ReaderStep that looks for the thread state. A thread state has its thread's pthread_self. */
static __always_inline long python_try_key(__u32 index, const Reader *reader, int is_other)
{
    PythonWalk *walk = reader->scratch;
    __u64 at = index;
    barrier_var(at);
    __u64 value = walk->keys[at % PYTHON_THREAD_KEY_WORDS];
    if (value < READER_LOWEST_ADDRESS ||
        reader_word(reader, is_other, value + python_layout(reader)->thread_id) != walk->thread_pointer)
        return 0;
    walk->thread_state = value;
    return 1;
}

static __always_inline __u64 python_innermost_frame(const Reader *reader, int is_other, __u64 thread_state)
{
    const PythonLayout *layout = python_layout(reader);
    __u64 frame = reader_word(reader, is_other, thread_state + layout->thread_frame);
    return layout->current_frame == PYTHON_ABSENT ? frame
                                                  : reader_word(reader, is_other, frame + layout->current_frame);
}

/*
 * A ReaderStep that looks for the thread's state in another interpreter. From 3.12 the one that has been found is the
 * inner. Before, it is the outer, and the other counts only if its call lies further in on this thread's stack.
 */
static __always_inline long python_try_other_state(__u32 index __attribute__((unused)), const Reader *reader,
                                                   int is_other)
{
    PythonWalk *walk = reader->scratch;
    const PythonLayout *layout = python_layout(reader);
    __u64 state = walk->candidate;
    if (!state && !walk->interpreter)
        return 1;
    if (!state) {
        walk->candidate = reader_word(reader, is_other, walk->interpreter + layout->interpreter_threads);
        walk->interpreter = reader_word(reader, is_other, walk->interpreter + layout->interpreter_next);
        return 0;
    }
    walk->candidate = reader_word(reader, is_other, state + PYTHON_THREAD_NEXT_AT);
    if (state == walk->thread_state || reader_word(reader, is_other, state + layout->thread_id) != walk->thread_pointer)
        return 0;

    __u64 frame = python_innermost_frame(reader, is_other, state);
    if (!frame)
        return 0;
    if (layout->minor >= 12) {
        walk->outer_frame = frame;
        return 1;
    }
    __u64 call = reader_word(reader, is_other, state + layout->thread_call);
    if (call < reader->sample->state.registers[ARCH_SP] || call >= walk->anchor)
        return 0;
    walk->outer_frame = walk->frame;
    walk->frame = frame;
    walk->anchor = call;
    return 1;
}

READER_DEFINE_STEP(python_try_key)
READER_DEFINE_STEP(python_try_other_state)
READER_DEFINE_STEP(python_step)

/* Interpreters are listed from the newest, and most programs have one. Python 3.9 cannot tell which call is further in.
 */
static __always_inline void python_find_other_state(Reader *reader, int is_other)
{
    PythonWalk *walk = reader->scratch;
    const PythonLayout *layout = python_layout(reader);
    __u64 own = reader_word(reader, is_other, walk->thread_state + PYTHON_THREAD_INTERPRETER_AT);
    if (layout->minor >= 12) {
        walk->interpreter = reader_word(reader, is_other, own + layout->interpreter_next);
    } else {
        __u64 runtime = reader_word(reader, is_other, own + layout->interpreter_runtime);
        walk->interpreter = reader_word(reader, is_other, runtime + layout->runtime_interpreters);
    }
    if (walk->interpreter && walk->interpreter != own && layout->minor > 9)
        reader_loop(reader, PYTHON_MOST_THREAD_STATES, READER_STEP(python_try_other_state, is_other));
}

static __always_inline void python_search_keys(Reader *reader, int is_other, __u64 address)
{
    PythonWalk *walk = reader->scratch;
    if (!reader_copy(reader, is_other, walk->keys, sizeof walk->keys, address))
        reader_loop(reader, PYTHON_THREAD_KEY_WORDS, READER_STEP(python_try_key, is_other));
}

static __always_inline void python_walk(Reader *reader, int is_other)
{
    PythonWalk *walk = reader->scratch;
    const PythonLayout *layout = python_layout(reader);
    __builtin_memset(walk, 0, __builtin_offsetof(PythonWalk, keys));
    walk->thread_pointer = reader_glibc_thread(reader);
    python_search_keys(reader, is_other, walk->thread_pointer + ARCH_GLIBC_KEYS_AT);
    if (!walk->thread_state)
        python_search_keys(reader, is_other, reader_word(reader, is_other, walk->thread_pointer + PYTHON_MUSL_KEYS_AT));
    if (!walk->thread_state)
        return;

    walk->frame = python_innermost_frame(reader, is_other, walk->thread_state);
    if (layout->thread_call != PYTHON_ABSENT)
        walk->anchor = reader_word(reader, is_other, walk->thread_state + layout->thread_call);
    python_find_other_state(reader, is_other);
    reader_loop(reader, 2 * RUNTIME_MAX_FRAMES + 1, READER_STEP(python_step, is_other));

    SampleRecord *sample = reader->sample;
    sample->anchor = walk->anchor;
    sample->runtime_frames = (__u16)walk->count;
    sample->flags |= walk->is_whole ? 0 : SAMPLE_RUNTIME_CUT;
}
