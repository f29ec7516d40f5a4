/* What the daemon and bpf/uprobes.bpf.c share. */
#pragma once

#include "bpf/record.h"
#include "bpf/sites.h"

#define UPROBES_MAX_ACTIONS 4096
#define UPROBES_MAX_SUBJECTS 1024
#define UPROBES_MAX_ACTIONS_AT_SITE 32

/* A probe's one argument is this, with the index of its first action in the low bits. */
#define UPROBES_TAG 0x70726f6600000000ull

/* In place of an index: a probe that the daemon hits itself, to see that probes work and what they cost. */
#define UPROBES_CALIBRATION UPROBES_MAX_ACTIONS

/* The comments give a HitRecord's subject, and then its values. */
typedef enum HitKind {
    HIT_CALL,           /* a function; the goroutine or 0, the frame's place in its stack, the return address */
    HIT_RETURN,         /* the same */
    HIT_AGAIN,          /* never sent */
    HIT_MARK_BEGIN,     /* a mark; the address of a scope's variable */
    HIT_MARK_END,       /* the same, but that of a scope has no subject */
    HIT_ALLOCATE,       /* never sent */
    HIT_ALLOCATED,      /* a HeapChangeKind; the size, the address, realloc's old address */
    HIT_RELEASE,        /* none; the address */
    HIT_DECLARATION,    /* a RosDeclarationKind; its numbers. The record is a DeclarationRecord */
    HIT_CALLBACK_START, /* none; the callback, whether its message came from the same process */
    HIT_CALLBACK_END,
    HIT_THREAD_END,  /* of no probe, like those below */
    HIT_PROGRAM_END, /* none; whether by exec */
    HIT_ALL_END,     /* from the daemon, as it stops */
    HIT_KIND_COUNT,
} HitKind;

/* Beside the arguments, which count from 1: the register of a function's result. */
#define ARGUMENT_RESULT (ARCH_ARGUMENT_COUNT + 1)

/* What to do at a site. Those of one site follow each other. */
typedef struct ProbeAction {
    __u16 subject;
    __u8 kind, flags, condition; /* a HitKind, and two members of its Site */
    __u8 is_last;
    /*
     * Which of the function's arguments to take, from 1, or 0. To allocate: two factors of the size, the old address,
     * and where the new one is put. To declare: two numbers and two texts. Otherwise the values.
     */
    __u8 arguments[4];
} ProbeAction;

/* Beside those of the Site. */
enum {
    HIT_IS_NESTED = 1 << 6,    /* within another call of its function */
    HIT_IS_ABANDONED = 1 << 7, /* the allocator was not seen to return */
};

typedef struct HitRecord {
    RecordHeader header;
    __u32 pid, tid;
    __u16 subject;
    __u8 kind, flags;
    __u32 losses; /* so far, of hits that it might pair with; for the heap and the ends, of releases */
    __u64 values[3];
    __u32 stack_id; /* of its stack, which has gone ahead; or 0 */
    __u32 place;    /* a hash of the return address and the stack's depth */
} HitRecord;

typedef struct DeclarationRecord {
    HitRecord hit;
    char first[4096], second[256];
} DeclarationRecord;

/* The SampleDetail of a call's or an allocation's stack has this in place of raw bytes, and a subject for its event. */
typedef struct HitDraw {
    __u64 size; /* what its chance went by. The detail's weight is what it stands for, in the same unit */
    __u64 bytes;
} HitDraw;

typedef enum HitFamily {
    FAMILY_SPANS,
    FAMILY_HEAP,
    FAMILY_ROS,
    FAMILY_COUNT,
} HitFamily;

static inline HitFamily hit_family(__u32 kind)
{
    return kind < HIT_ALLOCATE ? FAMILY_SPANS : kind < HIT_DECLARATION ? FAMILY_HEAP : FAMILY_ROS;
}

/* For each CPU. */
typedef struct UprobeCost {
    __u64 hits, stepped_hits, spent_ns;
} UprobeCost;

/* Whose hits pair with each other: each function's, by its subject, and these. */
enum {
    PAIRS_OF_MARKS = UPROBES_MAX_SUBJECTS,
    PAIRS_OF_CALLBACKS,
    PAIRS_OF_BLOCKS,
    PAIRS_COUNT,
};

typedef struct UprobeTotals {
    __u64 lost_records[FAMILY_COUNT], lost_threads[FAMILY_COUNT]; /* for want of room in the ring, and of memory */
    __u64 lost_stacks[FAMILY_COUNT];
    __u64 unknown_hits; /* whose probe could not be told */
    __u64 late_tasks;   /* that ran for a moment before they had probes */
    __u64 blackouts;    /* of tasks that had probes, and then ran without them */
    __u64 lost_arrivals;
    __u64 calibration_hits;
    __u32 pairing_losses[PAIRS_COUNT];
    __u8 has_hit[HIT_KIND_COUNT];
    __u8 is_called[UPROBES_MAX_SUBJECTS], has_jumped_away[UPROBES_MAX_SUBJECTS];
} UprobeTotals;

/* Why the daemon has to look at a task. These have a ring of their own, since they cannot wait. */
typedef enum ArrivalKind {
    ARRIVAL_BORN,  /* a process, in need of an anchor */
    ARRIVAL_BARED, /* of its probes, by running a setuid program */
    ARRIVAL_MOVED, /* into the cgroups, or out of them. It has no number */
} ArrivalKind;

typedef struct Arrival {
    __u32 kind, tid;
} Arrival;
