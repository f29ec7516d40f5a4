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

#define SCOPE_MAX_CGROUPS 16

enum {
    SAMPLE_USER = 1 << 0,          /* has user registers and stack bytes */
    SAMPLE_IN_KERNEL = 1 << 1,     /* the CPU was running kernel code */
    SAMPLE_KERNEL_THREAD = 1 << 2, /* the task belongs to no program */
    SAMPLE_EXEC = 1 << 3,          /* inside execve, where registers and memory may be of different programs */
    SAMPLE_EXIT = 1 << 4,
    SAMPLE_FOREIGN = 1 << 5,     /* a user stack that cannot be walked: 32-bit, or outside profd's pid namespace */
    SAMPLE_CGROUP_CUT = 1 << 6,  /* the cgroup's outer names did not fit */
    SAMPLE_SYSTEM_CALL = 1 << 7, /* the program counter is just after one that has not returned */
};

/*
 * Followed by
 *   __u64 kernel[kernel_frames]                 innermost first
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
    __u16 kernel_frames, cgroup_bytes;
    __u32 page_count;
    __u64 pages_present; /* a bit for each page that could be read */
    __u64 stack_address, stack_start;
    __u64 code; /* the bytes at the program counter */
    __u64 registers[ARCH_REGISTER_COUNT];
} SampleRecord;
