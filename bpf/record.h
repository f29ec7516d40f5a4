/* What the BPF programs put on the ring. */
#pragma once

#include "bpf/arch.h"

#define RECORD_SAMPLE 1

/* Starts every record. Sizes are multiples of 8 and include the header; times are CLOCK_MONOTONIC. */
typedef struct RecordHeader {
    __u32 size, kind;
    __u64 time_ns;
} RecordHeader;

#define SAMPLE_PAGE_SIZE 4096
#define SAMPLE_MAX_PAGES 17 /* 64 KiB, wherever in its page the stack pointer is */
#define SAMPLE_MAX_KERNEL_FRAMES 127
#define SAMPLE_MAX_CGROUP_BYTES 768
#define SAMPLE_MAX_CGROUP_DEPTH 16
#define SAMPLE_NAME_SIZE 16

#define UNWIND_MAX_FRAMES 2048

#define SCOPE_MAX_CGROUPS 16

enum {
    SAMPLE_USER = 1 << 0,          /* has user registers and stack bytes */
    SAMPLE_IN_KERNEL = 1 << 1,     /* the CPU was running kernel code */
    SAMPLE_KERNEL_THREAD = 1 << 2, /* the task belongs to no program */
    SAMPLE_EXEC = 1 << 3,          /* inside execve, where registers and memory may be of different programs */
    SAMPLE_EXIT = 1 << 4,
    SAMPLE_FOREIGN = 1 << 5,        /* a user stack that cannot be walked: 32-bit, or outside profd's pid namespace */
    SAMPLE_CGROUP_CUT = 1 << 6,     /* the cgroup's outer names did not fit */
    SAMPLE_WALKED_WHOLE = 1 << 7,   /* the last of the walked frames is the root */
    SAMPLE_COPY_FROM_LEAF = 1 << 8, /* the state and the copy are the innermost frame's, whatever was walked */
};

/* A frame, as far as finding its caller needs it. */
typedef struct UnwindState {
    __u64 registers[ARCH_REGISTER_COUNT];
    __u64 stack_start;     /* the main thread's first stack pointer */
    __u64 code;            /* the bytes at the sampled program counter; 0 in later frames */
    __u32 known;           /* a bit for each register whose value in this frame is known */
    __u8 interrupted;      /* the program counter is the next instruction to run, and not a return address */
    __u8 by_frame_pointer; /* the step to this frame followed a frame pointer */
} UnwindState;

/*
 * Followed by
 *   __u64 kernel[kernel_frames]                 innermost first
 *   __u64 walked[walked_frames]                 the user frames that BPF has stepped out of, each an unwind_seal
 *   char cgroup[cgroup_bytes]                   names, innermost first, each ending in NUL; padded to 8 bytes
 *   __u8 stack[page_count][SAMPLE_PAGE_SIZE]    from stack_address up
 */
typedef struct SampleRecord {
    RecordHeader header;
    __u64 weight_ns;
    __u64 process_start_ns, exec_id; /* with the pid, these tell one run of a program from every other */
    __u32 pid, tid;                  /* in profd's pid namespace */
    __u32 flags;
    __u32 uid;
    char process_name[SAMPLE_NAME_SIZE], thread_name[SAMPLE_NAME_SIZE];
    __u16 kernel_frames, walked_frames, cgroup_bytes, page_count;
    __u32 thinning;      /* it stands for this many samples, and its weight includes them */
    __u32 pool_place;    /* of its process in the walker's pool, or 0 */
    __u64 pages_present; /* a bit for each page that could be read */
    __u64 stack_address;
    UnwindState state; /* the frame that the copy starts with: the first one that was not walked */
} SampleRecord;
