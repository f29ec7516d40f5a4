/*
 * Goes through a thread's static thread-local storage, for a reader that can tell its runtime's pointer when it sees
 * it. That needs neither the address of the runtime's file nor the C library's tables, so it holds for every run of a
 * program. It does not find the variables of a library that was loaded with dlopen.
 */
#pragma once

#include "bpf/reader.h"

/* An allocator that is preloaded, such as jemalloc, puts up to 3 KiB ahead of the runtime's variables. */
#define THREAD_LOCAL_WORDS 512
#define THREAD_LOCAL_CHUNK_WORDS 32

typedef struct ThreadLocals {
    __u64 chunk[THREAD_LOCAL_CHUNK_WORDS];
} ThreadLocals;

/* For each index from 0 in turn: the word, or 0 if it is no address. */
static __always_inline __u64 thread_local_pointer(const Reader *reader, int is_other, ThreadLocals *locals, __u32 index)
{
    __u64 at = index;
    barrier_var(at);
    if (at % THREAD_LOCAL_CHUNK_WORDS == 0)
        reader_copy(reader, is_other, locals->chunk, sizeof locals->chunk,
                    ARCH_THREAD_LOCAL_CHUNK(reader_thread_pointer(reader), at / THREAD_LOCAL_CHUNK_WORDS,
                                            sizeof locals->chunk));
    __u64 word = locals->chunk[at % THREAD_LOCAL_CHUNK_WORDS];
    return word < READER_LOWEST_ADDRESS || word >> 48 || word % 8 ? 0 : word;
}
