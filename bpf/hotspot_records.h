/* What the reader for HotSpot (hotspot.h) is given, and how it fills a tail. */
#pragma once

#include "bpf/runtimes.h"

/* What leads from a carrier's stack to the frozen frames of its virtual thread. Zeros before Java 21. */
typedef struct JvmContinuations {
    __u64 return_barrier; /* the stub that the outermost thawed frame returns to */
    __u64 heap_base;      /* a reference in an object is an offset from here, shifted to the right */
    __u8 heap_shift;

    /* Offsets of members. */
    __u8 continuation_chunk;
    __u8 chunk_parent, chunk_continuation, chunk_top, chunk_bottom, chunk_words;
} JvmContinuations;

/* The bytes of a RuntimeLayout. Each process has its own, and gets one only once a stack has needed it. */
typedef struct HotSpotLayout {
    JvmContinuations continuations;
    __u32 has_deep_stacks;
} HotSpotLayout;

/*
 * A tail is this, and then the innermost chunks. Each is a number of words, and that many: the frame pointer and the
 * return address of its first frame, and its frames.
 */
typedef struct FrozenHeader {
    __u64 continuation;
    __u64 is_whole; /* the copy has all the frozen frames */
} FrozenHeader;

#define FROZEN_HEADER_WORDS (sizeof(FrozenHeader) / sizeof(__u64))
