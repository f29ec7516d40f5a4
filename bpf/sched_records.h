/* What bpf/sched.bpf.c puts on the ring, and into its map of counts. */
#pragma once

#include "bpf/record.h"

typedef enum WakeCause {
    CAUSE_TASK,
    CAUSE_TIMER,
    CAUSE_IRQ,
    CAUSE_SOFTIRQ,
    CAUSE_COUNT,
} WakeCause;

/* What a thread's state and its system call say of a wait. Its stack may tell more. */
typedef enum WaitKind {
    WAIT_ON_OTHER,
    WAIT_ON_WORK,  /* a sleep, an event loop, or a server that awaits its next request */
    WAIT_ON_POLL,  /* of a single descriptor, which only a TargetRecord tells of */
    WAIT_ON_FUTEX, /* it may be a lock or a condition variable */
    WAIT_ON_LOCK,
    WAIT_ON_DISK,
    WAIT_ON_SOCKET,
    WAIT_ON_PIPE,
    WAIT_ON_CHILD,
    WAIT_ON_MEMORY,
    WAIT_KIND_COUNT,
} WaitKind;

#define WAKER_NAME_SIZE 32

/* What wakeups are counted by. Unused bytes are zero. */
typedef struct WakeupKey {
    __u64 thread; /* a stack id */
    __u8 cause;
    __u8 from_idle;
    __u8 wait_kind;
    char waker[WAKER_NAME_SIZE - 3]; /* a thread, a timer's function, an interrupt or a softirq */
} WakeupKey;

/* The wakeups that no WaitRecord tells of. */
typedef struct WakeupCount {
    __u64 count, blocked_ns;
    __u64 until_ns; /* that of the key's thread */
} WakeupCount;

enum {
    WAIT_WOKEN = 1 << 0,        /* a wakeup ended it, and the key says which */
    WAIT_GOES_ON = 1 << 1,      /* the thread is still off the CPU */
    WAIT_OWN_TIMER = 1 << 2,    /* the timer belongs to the wait itself, so the woken stack armed it */
    WAIT_UNSEEN_TIMER = 1 << 3, /* nothing is known of the timer's arming */
    WAIT_LOST_WAKER = 1 << 4,   /* the waker has a stack, but there was no room for it */
    WAIT_BARE_TIMER = 1 << 5,   /* a periodic timer whose arming has no stack */
    WAIT_TOLD_LATER = 1 << 6,   /* from a task scan: the event of this wakeup will have the runnable part */
    WAIT_THROTTLED = 1 << 7,    /* it was its cgroup's CPU limit that kept the runnable thread waiting */
};

/* In place of the stack id of a thread. */
#define THREAD_OUTSIDE_SCOPE (~0ull)

#define PORT_PAIR(own, peer) ((__u32)(own) << 16 | (peer))

/* What the sched_waking hook finds out. Stacks and threads are given by their stack ids, or 0. */
typedef struct Waking {
    WakeupKey key;
    __u32 flags;
    __u32 waker_weight, timer_weight; /* the wakeups that their stacks stand for; 0 if they were not sampled */
    __u32 waker_tid, waker_cpu;       /* in a recording */
    __u32 ports;                      /* a PORT_PAIR, if the peer is the cause only if the wait is on that connection */
    __u64 waker_stack, timer_stack;
    __u64 peer_thread;             /* which wrote to the socket or the pipe */
    __u64 holder_stack;            /* where the lock was released */
    char holder[SAMPLE_NAME_SIZE]; /* by which thread */
} Waking;

/* A thread was blocked from since_ns to ready_ns, and then runnable until the record's time. */
typedef struct WaitRecord {
    RecordHeader header;
    Waking waking;  /* without WAIT_WOKEN, only its flags and its key's thread and wait_kind are set */
    __u64 woken_ns; /* before ready_ns if a task scan has told of the time between */
    __u64 since_ns, ready_ns;
    __u64 stack;
    __u64 blocked_weight_ns, runnable_weight_ns; /* the waiting that the stack stands for */
    __u32 weight;                                /* and the wakeups */
    __u16 count;                                 /* 1, or 0 if the wakeup is counted elsewhere */
    __u16 cpu;
    __u64 rival_thread; /* which had the CPU while this one was runnable */
} WaitRecord;

enum {
    TOTALS_OF_ENDING_THREAD = 1 << 0,    /* one more record may follow, within THREAD_FREED_WITHIN_NS */
    TOTALS_OF_THROTTLED_THREAD = 1 << 1, /* it was mostly its cgroup's limit that held it up */
};

/* The kernel frees a task after a grace period of RCU, which it may put off for 10 s. */
#define THREAD_FREED_WITHIN_NS 11000000000ull

/* What the kernel's counters of a thread have gained between since_ns and the record's time. */
typedef struct TotalsRecord {
    RecordHeader header;
    __u64 since_ns, run_ns, runnable_ns;
    /* The waits that no hook has told of. The key is that of a recent one like them. */
    WakeupKey key;
    __u64 wakeups, blocked_ns;
    __u32 flags, padding;
} TotalsRecord;

/* In a recording: from since_ns to the record's time, a thread ran without a break. */
typedef struct RunRecord {
    RecordHeader header;
    __u64 thread, since_ns;
    __u32 cpu, padding;
} RunRecord;

typedef enum TargetFamily {
    TARGET_FILE,
    TARGET_PIPE,
    TARGET_UNIX,
    TARGET_IPV4,
    TARGET_IPV6,
    TARGET_FAMILY_COUNT,
} TargetFamily;

/* The descriptor that a stack's system call is about. It follows that stack on the ring. */
typedef struct TargetRecord {
    RecordHeader header;
    __u64 stack;
    __u8 family, wait_kind, is_writing, was_accepted;
    __u16 own_port, peer_port;
    __u8 peer_address[16];
    char name[64]; /* a file's last name, or a Unix socket's path */
    char directory[32], device[16];
} TargetRecord;
