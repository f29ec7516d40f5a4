/* What the daemon and the BPF objects share besides records: constants, and memory that both can reach. */
#pragma once

#include "bpf/losses.h"

#define SCOPE_MAX_CGROUPS 16
#define SCOPE_MAX_ADDRESSES 65536

/* Set before loading, in every object. */
typedef struct SamplerSettings {
    __u64 ring_bytes;
    __u64 walk_max_ns;
    __u32 walk_pool_mask; /* its size less 1; 0 turns the walker off */
    __u32 copies_always;  /* beside the walk, so that the two can be compared */
    __u32 readers;        /* the RUNTIME_BIT of each reader that is switched on */
    __u32 is_realtime;
    __u32 pid_namespace; /* the inode of profd's, or 0 for the first one */
    __u32 scope_has_pids, scope_cgroup_count;
} SamplerSettings;

typedef struct ScopeState {
    __u64 cgroup_ids[SCOPE_MAX_CGROUPS];
    __u64 missed_tasks; /* that could not be marked, and so go unprofiled */
    __u32 marking_pid;
} ScopeState;

/* For each CPU. */
typedef struct CpuTotals {
    __u64 spent_ns;
    __u64 idle_ticks; /* that woke the CPU for nothing */
} CpuTotals;

typedef struct SchedSettings {
    __u64 window_ns, jiffy_ns;
    __s64 preempt_count_distance;      /* see KernelFacts; with 0, marks tell of softirqs */
    __u32 counts_wakeups, times_waits; /* each takes stacks for its source; the counts and times serve both */
    __u32 is_recording;                /* every wakeup is sampled, and every switch is told of */
} SchedSettings;

#define SCHED_MAX_THREADS 65536
#define SCHED_MAX_COUNTS 32768

#define ALLOWANCE_UNIT 256
#define HIDDEN_SHARE_BITS 10

/* See daemon/source/sched/sched.c. */
typedef enum SwitchMode {
    SWITCHES_ALL,
    SWITCHES_SAMPLED,
} SwitchMode;

/* The daemon changes these as the programs run. */
typedef struct SchedControl {
    __u64 window_end_ns;
    __u64 long_wait_ns;   /* a wait this long is always sampled; at most a second */
    __u64 task_scan_ns;   /* what the running task scan counts up to; 0 if it only meets the threads */
    __u64 look_weight_ns; /* the time that the running look stands for; 0 if it only prepares a task scan */
    __u64 slice_until_ns;
    __u32 mode;  /* a SwitchMode */
    __u32 watch; /* rises whenever that changes: what the switches told of threads before is out of date */
    /* In ALLOWANCE_UNITs a second: up to the first a thread has every wakeup sampled, and past it about the second. */
    __u32 allowance, busy_allowance;
    __u32 look_allowance; /* in ALLOWANCE_UNITs: how many of a process's threads may get a stack in one look */
    __u32 slice_weight;   /* how many times its length a slice stands for */
    __u32 hidden_share;   /* see SchedCost: hidden_ns over running_ns, with HIDDEN_SHARE_BITS of fraction */
    __u32 has_resume_hook;
} SchedControl;

typedef enum SchedLoss {
    LOST_WAKEUP_RECORD, /* a stack, which costs no count; or who a thread is, which does */
    LOST_WAKEUP_ENTRY,
    LOST_WAIT_RECORD,
    LOST_THREAD_ENTRY,
    LOST_EVENT_RECORD,
    LOST_HOOK_RUN, /* a waking or a switch that must have happened, and was not seen */
    SCHED_LOSS_COUNT,
} SchedLoss;

/* For each CPU. */
typedef struct SchedCost {
    __u64 spent_ns;
    /* While threads had the CPU: what the scheduler counted as their run time, and what it left out of that because the
     * hypervisor or an interrupt took it. */
    __u64 running_ns, hidden_ns;
} SchedCost;

typedef struct SchedTotals {
    __u64 stack_ids;
    __u64 threads; /* in the map */
    __u64 sampled_wakeups, sampled_waits, sampled_sleepers;
    Losses lost[SCHED_LOSS_COUNT];
    Outage outage; /* of the records that say who a thread is, without which nothing of it is counted */
} SchedTotals;
