/*
 * Reads a thread's Python frames. Their names go to the daemon at once, so they outlive the process. No address in the
 * interpreter is needed: its thread state is among the thread's own keys. So what the daemon has learnt from one run of
 * a program holds for every other, from its first sample.
 */
#pragma once

#include "bpf/ring.h"
#include "bpf/runtimes.h"

#define PYTHON_SEEN_SLOTS 8192
#define PYTHON_TAIL_WORDS 4
#define PYTHON_FRAMES_PER_CLOCK_READ 16
#define PYTHON_OWNED_BY_INTERPRETER 3 /* and above: a frame that only marks a call from C */
#define PYTHON_THREAD_KEY_WORDS 64 /* glibc keeps the values of a thread's first 32 keys, each after a small number */
#define PYTHON_LOWEST_ADDRESS 0x10000

/* See RING_PARTS. A program that keeps making functions must leave room for the samples of all the others. */
#define PYTHON_CODE_RING_PARTS 12

/* By a sample's `program`. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, PYTHON_MAX_PROGRAMS);
    __type(key, __u64);
    __type(value, PythonLayout);
} python_programs SEC(".maps");

__u32 python_seen[PYTHON_SEEN_SLOTS] = {0};

typedef struct PythonWalk {
    PythonLayout layout;
    __u64 thread_pointer, thread_state, frame, time_ns;
    __u64 globals;                        /* of the last frame */
    __u64 anchor;                         /* see SampleRecord */
    __u64 code, key, source, source_hash; /* of the last frame, and often of the next */
    __u32 uid, count, is_whole;
    __u64 keys[PYTHON_THREAD_KEY_WORDS];
    __u64 tail[PYTHON_TAIL_WORDS];
    __u8 object[PYTHON_OBJECT_BYTES + 8], text[PYTHON_OBJECT_BYTES + 8];
    __u64 frames[PYTHON_MAX_FRAMES];
} PythonWalk;

typedef struct PythonReader {
    PythonWalk *walk;
    PythonCodeRecord *record;
    struct task_struct *task;
} PythonReader;

/* With `is_other`, a constant, it reads the reader's task and may sleep. `most` is a power of two. */
static __always_inline long python_read(const PythonReader *reader, int is_other, void *to, __u64 bytes, __u32 most,
                                        __u64 address)
{
    bytes -= 1;
    barrier_var(bytes);
    bytes = (bytes & (most - 1)) + 1;
    return is_other ? bpf_copy_from_user_task(to, bytes, (void *)address, reader->task, 0)
                    : bpf_probe_read_user(to, bytes, (void *)address);
}

static __always_inline __u64 python_read_word(const PythonReader *reader, int is_other, __u64 address)
{
    __u64 word = 0;
    python_read(reader, is_other, &word, sizeof word, sizeof word, address);
    return word;
}

#define PYTHON_MEMBER(Type, object, offset) (*(const Type *)((object) + (offset)))

static __always_inline __u64 python_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ull;
    return hash ^ hash >> 29;
}

/* Reads up to the last `most` bytes of a string. Returns how many, and above 16 bits its characters' width; or 0. */
static __always_inline __u32 python_read_text(const PythonReader *reader, int is_other, void *to, __u32 most,
                                              __u64 address)
{
    PythonWalk *walk = reader->walk;
    const PythonLayout *layout = &walk->layout;
    if (python_read(reader, is_other, walk->text, layout->ascii_data, PYTHON_OBJECT_BYTES, address))
        return 0;
    __u32 state = PYTHON_MEMBER(__u32, walk->text, layout->text_state) >> layout->text_kind_shift;
    __u64 width = state & 7, is_compact = state >> 3 & 1, is_ascii = state >> 4 & 1;
    __u64 all = PYTHON_MEMBER(__u64, walk->text, layout->item_count) * width, bytes = all < most ? all : most;
    address += (is_ascii ? layout->ascii_data : layout->wide_data) + all - bytes;
    return !is_compact || !bytes || python_read(reader, is_other, to, bytes, most, address) ? 0 : bytes | width << 16;
}

/* Python reuses addresses at once, so a string's address says little. */
static __always_inline __u64 python_hash_text(const PythonReader *reader, int is_other, __u64 address)
{
    PythonWalk *walk = reader->walk;
    __builtin_memset(walk->tail, 0, sizeof walk->tail);
    python_read_text(reader, is_other, walk->tail, sizeof walk->tail, address);
    __u64 hash = python_mix(address, PYTHON_MEMBER(__u64, walk->text, walk->layout.item_count));
    for (int i = 0; i < PYTHON_TAIL_WORDS; i++)
        hash = python_mix(hash, walk->tail[i]);
    return hash;
}

/*
 * The address of the value that was put into a dictionary first, from its struct _dictkeysobject. That has a head, a
 * hash table of indices, and then the entries in the order of their insertion.
 */
static __always_inline __u64 python_first_value(const PythonReader *reader, int is_other, __u64 dict)
{
    const PythonLayout *layout = &reader->walk->layout;
    __u64 keys = python_read_word(reader, is_other, dict + layout->dict_keys);
    __u64 shape = python_read_word(reader, is_other, keys + 8);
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
    return python_read_word(reader, is_other, keys + value_at);
}

/* Returns whether it could be read. */
static __always_inline int python_copy_text(const PythonReader *reader, int is_other, PythonText *to, __u64 address)
{
    __u32 size_and_width = python_read_text(reader, is_other, to->bytes, PYTHON_TEXT_BYTES, address);
    to->size = (__u16)size_and_width;
    to->width = (__u16)(size_and_width >> 16);
    return size_and_width != 0;
}

/* Of the code object that has just been read. Returns whether the daemon has it now. */
static __always_inline int python_tell_code(const PythonReader *reader, int is_other, __u64 key)
{
    PythonWalk *walk = reader->walk;
    PythonCodeRecord *record = reader->record;
    const PythonLayout *layout = &walk->layout;
    if (ring_is_past(PYTHON_CODE_RING_PARTS) ||
        !python_copy_text(reader, is_other, &record->name, PYTHON_MEMBER(__u64, walk->object, layout->code_name)))
        return 0;
    python_copy_text(reader, is_other, &record->source, walk->source);
    python_copy_text(reader, is_other, &record->module, python_first_value(reader, is_other, walk->globals));

    __u64 lines = PYTHON_MEMBER(__u64, walk->object, layout->code_lines);
    __u64 bytes = python_read_word(reader, is_other, lines + layout->item_count);
    bytes = bytes < PYTHON_MAX_LINE_BYTES ? bytes : PYTHON_MAX_LINE_BYTES;
    if (bytes && python_read(reader, is_other, record->lines, bytes, PYTHON_MAX_LINE_BYTES, lines + layout->bytes_data))
        bytes = 0;
    record->key = key;
    record->uid = walk->uid;
    record->first_line = PYTHON_MEMBER(__u32, walk->object, layout->code_first_line);
    record->minor = layout->minor;
    record->line_bytes = (__u32)bytes;
    bytes = (__builtin_offsetof(PythonCodeRecord, lines) + bytes + 7) & ~7ull;
    record->header = (RecordHeader){(__u32)bytes, RECORD_PYTHON_CODE, walk->time_ns};
    barrier_var(bytes);
    return bytes <= sizeof *record && !bpf_ringbuf_output(&ring, record, bytes, BPF_RB_NO_WAKEUP);
}

#define PYTHON_KEY_OF_HELPER 1

/* 0 if the object cannot be read. */
static __always_inline __u64 python_key_of(const PythonReader *reader, int is_other, __u64 code)
{
    PythonWalk *walk = reader->walk;
    const PythonLayout *layout = &walk->layout;
    if (python_read(reader, is_other, walk->object, layout->code_bytes, PYTHON_OBJECT_BYTES, code))
        return 0;
    __u64 source = PYTHON_MEMBER(__u64, walk->object, layout->code_source);
    __u64 name = PYTHON_MEMBER(__u64, walk->object, layout->code_name);
    /* From 3.13 a frame that Python never shows lies below __init__, and has that as its file too. */
    if (source == name && layout->minor >= 13)
        return PYTHON_KEY_OF_HELPER;
    if (source != walk->source)
        walk->source_hash = python_hash_text(reader, is_other, walk->source = source);

    __u64 hash = python_mix(python_mix(walk->source_hash, code), python_hash_text(reader, is_other, name));
    hash = python_mix(hash, PYTHON_MEMBER(__u64, walk->object, layout->code_lines));
    hash = python_mix(hash, PYTHON_MEMBER(__u32, walk->object, layout->code_first_line) | (__u64)walk->uid << 32);
    hash = python_mix(hash, PYTHON_MEMBER(__u32, walk->object, layout->item_count));
    __u64 key = hash >> PYTHON_KEY_SHIFT;

    __u64 slot = key;
    barrier_var(slot);
    __u32 *seen = &python_seen[slot % PYTHON_SEEN_SLOTS];
    __u32 mark = (__u32)(key / PYTHON_SEEN_SLOTS + (walk->time_ns >> PYTHON_EPOCH_BITS));
    if (*seen != mark && !python_tell_code(reader, is_other, key))
        return 0;
    *seen = mark;
    return key;
}

/* From 3.12, each call of the interpreter ends its part of the list with an entry frame on its own native stack. */
static __always_inline void python_end_call(PythonWalk *walk, __u64 entry_frame)
{
    walk->anchor = walk->anchor ?: entry_frame;
    __u64 last = walk->count - 1;
    barrier_var(last);
    if (last < PYTHON_MAX_FRAMES && !(walk->frames[last] & PYTHON_ENTRY)) {
        walk->frames[last] |= PYTHON_ENTRY;
        return;
    }
    __u64 next = walk->count;
    barrier_var(next);
    walk->frames[next % PYTHON_MAX_FRAMES] = PYTHON_EMPTY_CALL;
    walk->count++;
}

/* For bpf_loop: 0 goes on. */
static __always_inline long python_step(__u32 index, const PythonReader *reader, int is_other)
{
    PythonWalk *walk = reader->walk;
    const PythonLayout *layout = &walk->layout;
    walk->is_whole = !walk->frame;
    if (walk->is_whole || walk->count >= PYTHON_MAX_FRAMES ||
        (!is_other && index % PYTHON_FRAMES_PER_CLOCK_READ == PYTHON_FRAMES_PER_CLOCK_READ - 1 &&
         bpf_ktime_get_ns() > walk->time_ns + settings.walk_max_ns) ||
        python_read(reader, is_other, walk->object, layout->frame_bytes, PYTHON_OBJECT_BYTES, walk->frame))
        return 1;

    __u64 address = walk->frame;
    walk->frame = PYTHON_MEMBER(__u64, walk->object, layout->frame_previous);
    walk->globals = PYTHON_MEMBER(__u64, walk->object, layout->frame_globals);
    __u64 code = PYTHON_MEMBER(__u64, walk->object, layout->frame_code) & ~3ull; /* 3.14 keeps a tag there */
    __s64 instruction = PYTHON_MEMBER(__s64, walk->object, layout->frame_instruction);
    __u64 mark = PYTHON_MEMBER(__u8, walk->object, layout->frame_mark), frame = 0;
    if (layout->minor >= 12 && mark >= PYTHON_OWNED_BY_INTERPRETER) {
        python_end_call(walk, address);
        return 0;
    }
    if (layout->minor >= 11) {
        instruction = (instruction - (__s64)code - layout->code_instructions) >> 1;
        frame = layout->minor == 11 && mark ? PYTHON_ENTRY : 0;
    } else {
        instruction = (__s32)instruction >> (layout->minor == 9);
        frame = PYTHON_ENTRY;
    }
    frame |= instruction == -1 ? 0 : (__u64)instruction < PYTHON_NO_INSTRUCTION ? instruction : PYTHON_NO_INSTRUCTION;

    __u64 at = walk->count;
    barrier_var(at);
    walk->frames[at % PYTHON_MAX_FRAMES] = frame;
    if (code != walk->code)
        walk->key = python_key_of(reader, is_other, walk->code = code);
    at = walk->count;
    barrier_var(at);
    walk->frames[at % PYTHON_MAX_FRAMES] |= walk->key << PYTHON_KEY_SHIFT;
    walk->count += walk->key != PYTHON_KEY_OF_HELPER;
    return 0;
}

/* For bpf_loop. A thread state has its thread's pthread_self. */
static __always_inline long python_try_key(__u32 index, const PythonReader *reader, int is_other)
{
    PythonWalk *walk = reader->walk;
    __u64 at = index;
    barrier_var(at);
    __u64 value = walk->keys[at % PYTHON_THREAD_KEY_WORDS];
    if (value < PYTHON_LOWEST_ADDRESS ||
        python_read_word(reader, is_other, value + walk->layout.thread_id) != walk->thread_pointer)
        return 0;
    walk->thread_state = value;
    return 1;
}

/* Notes the task's program in the record, and gives its layout if it is known to run Python. */
static __always_inline const PythonLayout *python_layout_of(SampleRecord *record, struct task_struct *task)
{
    struct inode *inode = task->mm->exe_file->f_inode;
    record->program = python_mix(python_mix(0, inode->i_ino), (__u64)inode->i_size);
    return bpf_map_lookup_elem(&python_programs, &record->program);
}

/* The callbacks wrap python_try_key and python_step. */
static __always_inline void python_walk(SampleRecord *record, PythonReader *reader, int is_other, void *try_key,
                                        void *step)
{
    PythonWalk *walk = reader->walk;
    const PythonLayout *layout = settings.reads_python ? python_layout_of(record, reader->task) : 0;
    if (!layout)
        return;
    walk->layout = *layout;
    walk->thread_pointer = (__u64)ARCH_GLIBC_THREAD(reader->task);
    walk->thread_state = walk->code = walk->key = walk->source = walk->count = walk->is_whole = 0;
    walk->time_ns = record->header.time_ns;
    walk->uid = record->uid;
    record->python_layout = layout->id;

    if (!python_read(reader, is_other, walk->keys, sizeof walk->keys, sizeof walk->keys,
                     walk->thread_pointer + ARCH_GLIBC_KEYS_AT))
        bpf_loop(PYTHON_THREAD_KEY_WORDS, try_key, reader, 0);
    if (!walk->thread_state)
        return;

    walk->frame = python_read_word(reader, is_other, walk->thread_state + walk->layout.thread_frame);
    if (walk->layout.current_frame != PYTHON_ABSENT)
        walk->frame = python_read_word(reader, is_other, walk->frame + walk->layout.current_frame);
    walk->anchor = 0;
    if (walk->layout.thread_call != PYTHON_ABSENT)
        walk->anchor = python_read_word(reader, is_other, walk->thread_state + walk->layout.thread_call);
    bpf_loop(2 * PYTHON_MAX_FRAMES + 1, step, reader, 0);
    record->anchor = walk->anchor;
    record->python_frames = (__u16)walk->count;
    record->flags |= walk->is_whole ? 0 : SAMPLE_PYTHON_CUT;
}
