/* What bpf/processes.bpf.c puts on the ring, and what it shares with the daemon. */
#pragma once

#include "bpf/record.h"
#include "bpf/settings.h"

/* In the kernel's own order. */
typedef enum MemoryKind {
    MEMORY_FILE,
    MEMORY_ANONYMOUS,
    MEMORY_SWAP,
    MEMORY_SHARED,
    MEMORY_KIND_COUNT,
} MemoryKind;

typedef enum ProcessStep {
    PROCESS_FORKED,
    PROCESS_EXECED,
    PROCESS_EXITED,
    PROCESS_SCANNED, /* with its sizes */
    PROCESS_LISTED,  /* with its program, since it is older than the hooks */
    PROCESS_STEP_COUNT,
} ProcessStep;

enum {
    PROCESS_LEADS_CGROUP = 1 << 0,  /* its parent is in another */
    PROCESS_IS_OOM_VICTIM = 1 << 1, /* the limit is then the one that was hit, or none for the machine's memory */
    PROCESS_IS_LOCKED = 1 << 2,     /* a reader of its page tables would have to wait */
};

#define PROCESS_MAX_PATH_BYTES 512
#define PROCESS_MAX_ARGUMENT_BYTES 4096
#define LIMIT_NAME_SIZE 96

#define PROCESS_MAX_LIMITS 4

typedef struct MemoryLimit {
    __u64 bytes; /* 0 for none */
    char cgroup_name[LIMIT_NAME_SIZE];
} MemoryLimit;

typedef struct LimitedCgroup {
    __u64 id, limit_bytes; /* 0 in an unused one */
    __u64 charged_bytes;   /* with the page cache */
} LimitedCgroup;

/*
 * Followed by
 *   char cgroup[identity.cgroup_bytes]   as in a sample, but not padded
 *   char path[path_bytes]                the executable's names, innermost first, each ending in NUL
 *   char arguments[argument_bytes]       as the program got them, and cut anywhere
 */
typedef struct ProcessRecord {
    RecordHeader header;
    __u32 step, flags;
    __u32 parent_pid, status; /* the second as waitpid has it */
    __u64 parent_start_ns;
    char parent_name[SAMPLE_NAME_SIZE]; /* only at a fork by a process of the scope */
    __u64 cpu_ns;
    __u64 peak_bytes;         /* of this program, or 0 if the kernel no longer has that */
    __u64 overall_peak_bytes; /* of those that it has finished, which begin with a copy of its parent */
    __u64 sizes[MEMORY_KIND_COUNT];
    union {
        MemoryLimit limit;                         /* at an OOM kill */
        LimitedCgroup limited[PROCESS_MAX_LIMITS]; /* in a scan: those above it, innermost first */
    };
    __u64 program_stack; /* the id of a sample whose only frame is in its executable, or 0 */
    __u32 path_bytes, argument_bytes;
    SampleRecord identity;
} ProcessRecord;

/* It follows a process's exit, once its parent has waited for it. */
typedef struct FreedRecord {
    RecordHeader header;
    __u64 process_start_ns, cpu_ns;
} FreedRecord;

/* Memory is cut into blocks of so many pages, and the faults on one page of each are followed. */
#define BLOCK_PAGE_BITS 6

static inline __u64 tracked_page_of(__u64 block)
{
    return block << BLOCK_PAGE_BITS | block * 0x9e3779b97f4a7c15ull >> (64 - BLOCK_PAGE_BITS);
}

/* A fault has given a process new anonymous memory at the tracked pages of some blocks. */
typedef struct TouchRecord {
    RecordHeader header;
    __u64 process_start_ns;
    __u32 pid;
    __u32 block_count; /* more than 1 for a huge page */
    __u64 address;     /* in the first block */
    __u64 anonymous_bytes;
    __u64 stack;  /* or 0: it only ends what was known of those pages */
    __u32 weight; /* the touches that the stack stands for */
    __u32 page_bits;
} TouchRecord;

#define TOUCH_MAX_BLOCKS 128

typedef struct ProcessSettings {
    __u32 page_bits, cpu_count;
    __u32 reads_programs; /* their paths and their arguments */
} ProcessSettings;

typedef struct ProcessTotals {
    __u64 stack_ids, touch_stacks;
    Losses lost_records, lost_touches;
} ProcessTotals;
