/*
 * Copies what the daemon cannot find in the usual copy of a JVM's stack.
 *
 * A virtual thread that resumes gets only its innermost frames back on its carrier's stack. Their callers stay frozen
 * in StackChunks in the heap, which the next yield overwrites. The way there is through the continuation, whose
 * address lies a few words above the return to the barrier.
 */
#pragma once

#include "bpf/hotspot_records.h"
#include "bpf/reader.h"

#define HOTSPOT_SEARCHED_WORDS 4096
#define HOTSPOT_WORDS_AT_ONCE 32
#define HOTSPOT_MOST_ARGUMENT_WORDS 64
#define HOTSPOT_MOST_CHUNKS 16
#define HOTSPOT_LINK_WORDS 2 /* before a frame: its frame pointer and its return address */

typedef struct hotspot_scratch {
    __u64 continuation, chunk;
    __u32 candidates; /* how many more words may be the continuation */
    __u32 count;      /* of the tail's words */
    __u64 words[HOTSPOT_WORDS_AT_ONCE];
    __u64 room[2 * RUNTIME_MAX_FRAMES]; /* for the tail. The verifier cannot see that a place and a size both fit */
} HotSpotWalk;

static __always_inline const HotSpotLayout *hotspot_layout(const Reader *reader)
{
    return (const HotSpotLayout *)reader->tail->layout.bytes;
}

static __always_inline __u32 hotspot_int(const Reader *reader, int is_other, __u64 address)
{
    return (__u32)reader_word(reader, is_other, address);
}

/* A compressed reference, or 0. */
static __always_inline __u64 hotspot_reference(const Reader *reader, int is_other, __u64 address)
{
    const JvmContinuations *layout = &hotspot_layout(reader)->continuations;
    __u64 offset = hotspot_int(reader, is_other, address);
    return offset ? layout->heap_base + (offset << (layout->heap_shift & 63)) : 0;
}

/* A ReaderStep that looks for the continuation, to which its chunk points back. Earlier returns may have left words. */
static __always_inline long hotspot_try_word(__u32 index, const Reader *reader, int is_other)
{
    HotSpotWalk *walk = reader->scratch;
    const JvmContinuations *layout = &hotspot_layout(reader)->continuations;
    __u64 at = index;
    barrier_var(at);
    __u64 address = reader->sample->state.registers[ARCH_SP] + at * sizeof(__u64);
    if (at % HOTSPOT_WORDS_AT_ONCE == 0 && (address > reader_thread_pointer(reader) ||
                                            reader_copy(reader, is_other, walk->words, sizeof walk->words, address)))
        return 1;
    __u64 word = walk->words[at % HOTSPOT_WORDS_AT_ONCE];
    if (word == layout->return_barrier)
        walk->candidates = HOTSPOT_MOST_ARGUMENT_WORDS;
    if (!walk->candidates)
        return 0;

    walk->candidates--;
    __u64 chunk =
        word < READER_LOWEST_ADDRESS ? 0 : hotspot_reference(reader, is_other, word + layout->continuation_chunk);
    if (!chunk || hotspot_reference(reader, is_other, chunk + layout->chunk_continuation) != word)
        return 0;
    walk->continuation = word;
    walk->chunk = chunk;
    return 1;
}

/* A ReaderStep that copies one chunk, or as much of it as fits. */
static __always_inline long hotspot_copy_chunk(__u32 index __attribute__((unused)), const Reader *reader, int is_other)
{
    HotSpotWalk *walk = reader->scratch;
    const JvmContinuations *layout = &hotspot_layout(reader)->continuations;
    __u64 chunk = walk->chunk, at = walk->count;
    barrier_var(at);
    if (!chunk || at >= RUNTIME_MAX_FRAMES - 1)
        return 1;
    __u32 top = hotspot_int(reader, is_other, chunk + layout->chunk_top);
    __u64 all = (__u64)(hotspot_int(reader, is_other, chunk + layout->chunk_bottom) - top) + HOTSPOT_LINK_WORDS;
    __u64 room = RUNTIME_MAX_FRAMES - 1 - at, count = all < room ? all : room;
    __u64 first = chunk + layout->chunk_words + ((__u64)top - HOTSPOT_LINK_WORDS) * sizeof(__u64);
    if (reader_read(reader, is_other, &walk->room[at + 1], count * sizeof(__u64), sizeof reader->tail->frames, first))
        return 1;
    walk->room[at] = count;
    walk->count += 1 + count;
    if (count < all)
        return 1;
    walk->chunk = hotspot_reference(reader, is_other, chunk + layout->chunk_parent);
    return 0;
}

/* A ReaderStep that moves one word into the tail. */
static long hotspot_move_word(__u32 index, const Reader *reader)
{
    const HotSpotWalk *walk = reader->scratch;
    __u64 at = index;
    barrier_var(at);
    reader->tail->frames[at % RUNTIME_MAX_FRAMES] = walk->room[at % RUNTIME_MAX_FRAMES];
    return 0;
}

READER_DEFINE_STEP(hotspot_try_word)
READER_DEFINE_STEP(hotspot_copy_chunk)

static __always_inline void hotspot_walk(Reader *reader, int is_other)
{
    HotSpotWalk *walk = reader->scratch;
    const HotSpotLayout *layout = hotspot_layout(reader);
    reader->sample->flags |= layout->has_deep_stacks ? SAMPLE_DEEP_COPY : 0;
    walk->chunk = 0;
    walk->candidates = 0;
    if (layout->continuations.return_barrier)
        reader_loop(reader, HOTSPOT_SEARCHED_WORDS, READER_STEP(hotspot_try_word, is_other));
    if (!walk->chunk)
        return;

    walk->count = FROZEN_HEADER_WORDS;
    reader_loop(reader, HOTSPOT_MOST_CHUNKS, READER_STEP(hotspot_copy_chunk, is_other));
    *(FrozenHeader *)walk->room = (FrozenHeader){walk->continuation, !walk->chunk};
    reader_loop(reader, walk->count, hotspot_move_word);
    reader->sample->runtime_frames = (__u16)walk->count;
}
