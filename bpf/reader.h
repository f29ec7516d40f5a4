/*
 * What a reader of a runtime's frames is given. It uses nothing else of BPF, so it also compiles for the host, where a
 * test supplies these functions and a saved state.
 *
 * A reader with the prefix P, in EACH_RUNTIME_READER, is a header that defines
 *     struct P_scratch                          its working memory, which has no defined content at the start
 *     void P_walk(Reader *reader, int is_other) fills the tail; sets the sample's runtime_frames, anchor and
 *                                               SAMPLE_RUNTIME_CUT
 *
 * `is_other` is a constant. If it is set, the task is asleep and is not the current one, and a read may sleep too.
 */
#pragma once

#include "bpf/runtimes.h"

#define READER_SEEN_SLOTS 8192

/* See RING_PARTS. A program that keeps making functions must leave room for the samples of all the others. */
#define READER_RING_PARTS 12

typedef struct RuntimeTail {
    RuntimeLayout layout;
    __u64 frames[RUNTIME_MAX_FRAMES]; /* innermost first */
} RuntimeTail;

typedef struct Reader {
    SampleRecord *sample;
    RuntimeTail *tail;
    void *scratch;
    struct task_struct *task;
} Reader;

/* Returns 0 to go on. */
typedef long (*ReaderStep)(__u32 index, const Reader *reader);

#ifdef __bpf__
#include "bpf/ring.h"

/* A member of an object that has been copied. */
#define READER_MEMBER(Type, object, offset) (*(const Type *)((object) + (offset)))

/* Copies from the task's memory; 0 on success. */
static __always_inline long reader_copy(const Reader *reader, int is_other, void *to, __u64 bytes, __u64 address)
{
    if (is_other)
        return bpf_copy_from_user_task(to, bytes, (void *)address, reader->task, 0);
    return bpf_probe_read_user(to, bytes, (void *)address);
}

/* The task's pthread_self, if it uses glibc. */
static __always_inline __u64 reader_glibc_thread(const Reader *reader)
{
    return (__u64)ARCH_GLIBC_THREAD(reader->task);
}

static __always_inline __u64 reader_thread_pointer(const Reader *reader)
{
    return ARCH_THREAD_POINTER(reader->task);
}

/* Where the first segment of code of the task's executable lies. */
static __always_inline __u64 reader_program_start(const Reader *reader)
{
    return reader->task->mm->start_code;
}

static __always_inline void reader_loop(Reader *reader, __u32 most_rounds, ReaderStep step)
{
    bpf_loop(most_rounds, step, reader, 0);
}

/* Whether the sample has used up its time. The clock is slow, so ask only every few frames. */
static __always_inline int reader_is_late(const Reader *reader)
{
    return bpf_ktime_get_ns() > reader->sample->header.time_ns + settings.walk_max_ns;
}

/* Whether the ring has room for a reader's records. */
static __always_inline int reader_may_send(void)
{
    return !ring_is_past(READER_RING_PARTS);
}

/* Sends a record ahead of the sample. Returns whether there was room for it. */
static __always_inline int reader_send(RuntimeRecord *record, __u64 bytes)
{
    return !bpf_ringbuf_output(&ring, record, bytes, BPF_RB_NO_WAKEUP);
}
#else
#include <sys/cdefs.h>

#define barrier_var(variable) ((void)(variable))
#define READER_MEMBER(Type, object, offset) (*(Type *)__builtin_memcpy(&(Type){0}, (object) + (offset), sizeof(Type)))

long reader_copy(const Reader *reader, int is_other, void *to, __u64 bytes, __u64 address);
__u64 reader_glibc_thread(const Reader *reader);
__u64 reader_thread_pointer(const Reader *reader);
__u64 reader_program_start(const Reader *reader);
void reader_loop(Reader *reader, __u32 most_rounds, ReaderStep step);
int reader_is_late(const Reader *reader);
int reader_may_send(void);
int reader_send(RuntimeRecord *record, __u64 bytes);
#endif

/* Makes two ReaderSteps of a function that also takes `is_other`. READER_STEP picks one of them. */
#define READER_DEFINE_STEP(name)                                                                                       \
    static long name##_own(__u32 index, const Reader *reader)                                                          \
    {                                                                                                                  \
        return name(index, reader, 0);                                                                                 \
    }                                                                                                                  \
    static long name##_other(__u32 index, const Reader *reader)                                                        \
    {                                                                                                                  \
        return name(index, reader, 1);                                                                                 \
    }

#define READER_STEP(name, is_other) ((is_other) ? name##_other : name##_own)

/* No object lies below this. */
#define READER_LOWEST_ADDRESS 0x10000

#define READER_FRAMES_PER_CLOCK_READ 16

/* Whether a walk has to end before this round. One of a sleeping task holds up nobody. */
static __always_inline int reader_is_out_of_time(const Reader *reader, int is_other, __u32 round)
{
    return !is_other && round % READER_FRAMES_PER_CLOCK_READ == READER_FRAMES_PER_CLOCK_READ - 1 &&
           reader_is_late(reader);
}

/* Like reader_copy, for a size that varies from 1 to `most`, which is a power of two. The verifier sees that bound. */
static __always_inline long reader_read(const Reader *reader, int is_other, void *to, __u64 bytes, __u32 most,
                                        __u64 address)
{
    bytes -= 1;
    barrier_var(bytes);
    bytes = (bytes & (most - 1)) + 1;
    return reader_copy(reader, is_other, to, bytes, address);
}

/* 0 if it cannot be read. */
static __always_inline __u64 reader_word(const Reader *reader, int is_other, __u64 address)
{
    __u64 word = 0;
    reader_copy(reader, is_other, &word, sizeof word, address);
    return word;
}

/* Adds a word to a hash. */
static __always_inline __u64 reader_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ull;
    return hash ^ hash >> 29;
}

__u32 reader_seen[READER_SEEN_SLOTS] = {0};

/* A key's code has been sent in this epoch if its slot holds its mark. */
static __always_inline __u32 *reader_seen_slot(__u64 key)
{
    barrier_var(key);
    return &reader_seen[key % READER_SEEN_SLOTS];
}

static __always_inline __u32 reader_seen_mark(const Reader *reader, __u64 key)
{
    return (__u32)(key / READER_SEEN_SLOTS + (reader->sample->header.time_ns >> RUNTIME_EPOCH_BITS));
}
