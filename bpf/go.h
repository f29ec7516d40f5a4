/* Copies the pprof labels of the goroutine that a CPU sample has met. Go's frames are native, and need no reader. */
#pragma once

#include "bpf/go_records.h"
#include "bpf/reader.h"

/* In runtime2.go: a g points to its m, which begins with the g of its own stack, and later has the one that it runs. */
#define GO_GOROUTINE_THREAD_AT 48
#define GO_THREAD_GOROUTINE_AT 184 /* or a word further on, before Go 1.25 */

/* A map of up to eight has one bucket: a byte for each slot, the names, and the values. */
#define GO_MAP_SIZE_BITS_AT 9
#define GO_MAP_BUCKET_AT 16
#define GO_LEAST_USED_SLOT 5

typedef struct GoString {
    __u64 address, size;
} GoString;

typedef struct go_scratch {
    __u64 names, values, stride; /* where the strings are */
    __u64 slots;                 /* a byte for each */
    __u32 count;
    GoString name, value;
} GoWalk;

static __always_inline __u64 go_thread_of(const Reader *reader, int is_other, __u64 goroutine)
{
    return reader_word(reader, is_other, goroutine + GO_GOROUTINE_THREAD_AT);
}

/* 0 unless the word points to a g whose m points back to one of its own. */
static __always_inline __u64 go_checked_thread(const Reader *reader, int is_other, __u64 word)
{
    __u64 thread = go_thread_of(reader, is_other, word);
    return thread && go_thread_of(reader, is_other, reader_word(reader, is_other, thread)) == thread ? thread : 0;
}

/* C and assembly have other uses for the register. On x86-64 the thread's first local variable has it then. */
static __always_inline __u64 go_running_goroutine(const Reader *reader, int is_other)
{
    __u64 thread = go_checked_thread(reader, is_other, reader->sample->state.registers[ARCH_GOROUTINE]);
    if (!thread) {
        __u64 local =
            reader_word(reader, is_other, ARCH_THREAD_LOCAL_CHUNK(reader_thread_pointer(reader), 0, sizeof(__u64)));
        thread = go_checked_thread(reader, is_other, local);
    }
    for (int word = 0; thread && word < 2; word++) {
        __u64 goroutine = reader_word(reader, is_other, thread + GO_THREAD_GOROUTINE_AT + word * sizeof(__u64));
        if (goroutine && go_thread_of(reader, is_other, goroutine) == thread)
            return goroutine;
    }
    return 0;
}

/* Returns how many bytes it has copied. */
static __always_inline __u32 go_copy_text(const Reader *reader, int is_other, char *to, __u32 most,
                                          const GoString *text)
{
    __u64 size = text->size < most ? text->size : most;
    return size && !reader_read(reader, is_other, to, size, most, text->address) ? (__u32)size : 0;
}

/* A ReaderStep that copies one label. */
static __always_inline long go_step(__u32 index, const Reader *reader, int is_other)
{
    GoWalk *walk = reader->scratch;
    if ((walk->slots >> index * 8 % 64 & 0xff) < GO_LEAST_USED_SLOT)
        return 0;
    if (reader_copy(reader, is_other, &walk->name, sizeof walk->name, walk->names + index * walk->stride) ||
        reader_copy(reader, is_other, &walk->value, sizeof walk->value, walk->values + index * walk->stride))
        return 1;
    __u64 at = walk->count++;
    barrier_var(at);
    GoLabel *label = (GoLabel *)reader->tail->frames + at % GO_MOST_LABELS;
    label->name_size = go_copy_text(reader, is_other, label->name, sizeof label->name, &walk->name);
    label->value_size = go_copy_text(reader, is_other, label->value, sizeof label->value, &walk->value);
    return 0;
}

READER_DEFINE_STEP(go_step)

static __always_inline void go_walk(Reader *reader, int is_other)
{
    GoWalk *walk = reader->scratch;
    const GoLayout *layout = (const GoLayout *)reader->tail->layout.bytes;
    __u64 goroutine =
        !is_other && reader->sample->purpose == SAMPLE_OF_CPU ? go_running_goroutine(reader, is_other) : 0;
    __u64 labels = goroutine ? reader_word(reader, is_other, goroutine + layout->goroutine_labels) : 0;
    if (!labels)
        return;

    __u64 content = reader_word(reader, is_other, labels);
    if (layout->has_list) {
        __u64 count = reader_word(reader, is_other, labels + sizeof content);
        *walk = (GoWalk){content, content + sizeof(GoString), 2 * sizeof(GoString),
                         count < GO_MOST_LABELS ? (1ull << count * 8) - 1 : ~0ull, .count = 0};
    } else {
        __u64 bucket = reader_word(reader, is_other, content + GO_MAP_BUCKET_AT), names = bucket + GO_MOST_LABELS;
        __u64 is_large = (__u8)reader_word(reader, is_other, content + GO_MAP_SIZE_BITS_AT);
        *walk = (GoWalk){names, names + GO_MOST_LABELS * sizeof(GoString), sizeof(GoString),
                         is_large ? 0 : reader_word(reader, is_other, bucket), .count = 0};
    }
    reader_loop(reader, GO_MOST_LABELS, READER_STEP(go_step, is_other));
    reader->sample->runtime_frames = (__u16)(walk->count * GO_LABEL_WORDS);
}
