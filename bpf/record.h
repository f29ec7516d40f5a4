/* What the BPF programs put on the ring. */
#pragma once

#include "bpf/arch.h"

#define RECORD_SAMPLE 1  /* SampleRecord */
#define RECORD_WAIT 2    /* WaitRecord, in sched_records.h */
#define RECORD_RUN 3     /* RunRecord, likewise */
#define RECORD_HIT 4     /* HitRecord, in uprobes.h */
#define RECORD_RUNTIME 5 /* RuntimeRecord, in runtimes.h */
#define RECORD_TOTALS 6  /* TotalsRecord, in sched_records.h */
#define RECORD_TARGET 7  /* TargetRecord, likewise */
#define RECORD_PROCESS 8 /* ProcessRecord, in process_records.h */
#define RECORD_TOUCH 9   /* TouchRecord, likewise */
#define RECORD_FREED 10  /* FreedRecord, likewise */

/* Starts every record. Sizes are multiples of 8 and include the header; times are CLOCK_MONOTONIC. */
typedef struct RecordHeader {
    __u32 size, kind;
    __u64 time_ns;
} RecordHeader;

#define SAMPLE_PAGE_SIZE 4096
#define SAMPLE_USUAL_PAGES 17 /* 64 KiB, wherever in its page the stack pointer is */
#define SAMPLE_MAX_PAGES 64   /* with SAMPLE_DEEP_COPY */
#define SAMPLE_MAX_KERNEL_FRAMES 127
#define SAMPLE_MAX_CGROUP_BYTES 768
#define SAMPLE_MAX_CGROUP_DEPTH 16
#define SAMPLE_NAME_SIZE 16

#define CGROUP_NAME_SIZE 256
#define CGROUP_NAMES_ROOM (SAMPLE_MAX_CGROUP_BYTES + CGROUP_NAME_SIZE + 8)

#define UNWIND_MAX_FRAMES 2048

/* The first two count by themselves. The others have a stack id, by which later records refer to them. */
typedef enum SamplePurpose {
    SAMPLE_OF_CPU,
    SAMPLE_OF_EVENT,     /* of a CPU event; a SampleDetail ends the record */
    SAMPLE_OF_THREAD,    /* no stack: it says who a thread is */
    SAMPLE_OF_WAKEUP,    /* where a thread resumed, or its waker; referred to once, unless that held a lock */
    SAMPLE_OF_INTERRUPT, /* likewise, but only kernel frames, and of no task */
    SAMPLE_OF_SLEEPER,   /* where a thread is blocked; referred to by each task scan, and last when it resumes */
    SAMPLE_OF_BLOCKING,  /* likewise, but taken by a hook as the thread blocks */
    SAMPLE_OF_TIMER,     /* where a timer was armed; referred to by its expiries, until another takes its slot */
    SAMPLE_OF_GPU_USER,  /* no stack: it says who a thread is, for its GPU time */
    SAMPLE_OF_GPU_CALL,  /* where it submitted a job or began to wait; referred to once */
    SAMPLE_OF_TOUCH,     /* where a page was first touched; referred to once */
    SAMPLE_OF_PROGRAM,   /* one frame, which shows a process's executable; likewise */
    /* Of uprobes. A SampleDetail ends each. */
    SAMPLE_OF_CALLER, /* no stack: it says who a thread is, for its hits */
    SAMPLE_OF_CALL,
    SAMPLE_OF_ALLOCATION,
    SAMPLE_PURPOSE_COUNT,
} SamplePurpose;

#define TIMER_SLOTS 8192 /* the upper half is for periodic timers */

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
    SAMPLE_RUNTIME_CUT = 1 << 9,    /* the outer frames of the runtime's tail are missing */
    SAMPLE_DEEP_COPY = 1 << 10,     /* its runtime's frames cannot be walked in BPF, and have overflowed a usual copy */
};

/* A frame, as far as finding its caller needs it. */
typedef struct UnwindState {
    __u64 registers[ARCH_REGISTER_COUNT];
    __u64 stack_start;     /* the main thread's first stack pointer */
    __u64 code;            /* the bytes at the sampled program counter; 0 in later frames */
    ArchRegisterSet known; /* a bit for each register whose value in this frame is known */
    __u8 interrupted;      /* the program counter is the next instruction to run, and not a return address */
    __u8 by_frame_pointer; /* the step to this frame followed a frame pointer */
} UnwindState;

/*
 * Followed by
 *   __u64 kernel[kernel_frames]                 innermost first
 *   __u64 walked[walked_frames]                 the user frames that BPF has left, each an unwind_add_checksum
 *   __u64 tail[runtime_frames]                  the frames of `runtime`, innermost first; see runtimes.h
 *   char cgroup[cgroup_bytes]                   names, innermost first, each ending in NUL; padded to 8 bytes
 *   __u8 stack[page_count][SAMPLE_PAGE_SIZE]    from stack_address up
 */
typedef struct SampleRecord {
    RecordHeader header;
    __u64 stack_id;
    __u64 weight_ns; /* the CPU time that it stands for */
    __u64 until_ns;  /* its stack id is not used after this; 0 for one that is referred to soon */
    __u32 cpu;
    __u16 purpose, timer_slot;
    __u64 process_start_ns, exec_id; /* with the pid, these tell one run of a program from every other */
    __u32 pid, tid;                  /* in profd's pid namespace */
    __u32 flags;
    __u32 uid;
    char process_name[SAMPLE_NAME_SIZE], thread_name[SAMPLE_NAME_SIZE];
    __u16 kernel_frames, walked_frames, cgroup_bytes, page_count;
    __u32 thinning;   /* it stands for this many samples, and its weight includes them */
    __u32 pool_place; /* of its process in the walker's pool, or 0 */
    __u32 padding;
    __u16 runtime_frames, runtime; /* a RuntimeKind: whose reader has run, even if it found no frame */
    __u64 program;                 /* tells its executable from others */
    __u64 anchor;                  /* an address in the native frame that runs the runtime's innermost frame, or 0 */
    __u32 anchor_depth;            /* how many of the walked frames lead up to that one and include it, or 0 */
    __u32 layout_id;               /* of the RuntimeLayout that the tail was read with, or 0 */
    __u64 pages_present;           /* a bit for each page that could be read */
    __u64 stack_address;
    UnwindState state; /* the frame that the copy starts with: the first one that was not walked */
} SampleRecord;

#define SAMPLE_MAX_EVENTS 16
#define SAMPLE_MAX_RAW_BYTES 48 /* the longest RawFormat: a word of capabilities, and five registers */

typedef struct SampleDetail {
    __u64 weight;        /* the occurrences of the event that the sample stands for */
    __u64 exact_address; /* or 0: the instruction that it is about, where that is not the interrupted one */
    __u32 event, raw_bytes;
    __u8 raw[SAMPLE_MAX_RAW_BYTES];
} SampleDetail;
