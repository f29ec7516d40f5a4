/* What the scheduler's hooks keep for each CPU, and how they measure their own cost. */
#pragma once

#include "bpf/thread.h"

#define MARKS_MAX 4

/* Calling a program, and the clock readings of one timed run in so many, are outside what those readings show. */
#define HOOK_CALL_NS 70
#define HOOK_TIMED_ONE_IN 64
#define HOOK_LONGEST_NS 200000

/* See cause.h. */
typedef struct Mark {
    __u64 object;   /* the timer, the irqaction, or a softirq's number + 1 */
    __u64 function; /* a timer's */
    __u64 cause;
} Mark;

/* Who had the CPU when a timer last expired on it. See run_queue.h. */
typedef struct Tick {
    __u64 time_ns;
    __u64 task, switches;
    __u64 thread; /* its stack id; 0 for the idle task */
    __u64 clock_ns, task_clock_ns;
} Tick;

/* What is wanted of a waking beyond its key. See waking.h. */
typedef struct WakingPlan {
    __u64 now_ns, left_ns;
    __u32 wakeups;  /* that it counts for */
    __u32 is_timed; /* the wait will have a stack, so who is to blame for it matters */
} WakingPlan;

/* What one waking accounts for. See sampled_switches.h. */
typedef struct SampledWait {
    __u64 length_ns; /* 0 for a short one after skipped wakings, whose length is not known */
    __u64 since_ns;  /* it tells of its own wait from here on, and perhaps of none */
    __u64 wakeups;   /* its own, or the pool's */
    __u64 pool_ns;
    int has_stack;
} SampledWait;

typedef struct SchedCpu {
    SchedCost cost; /* first, for the daemon */
    __u64 dice;
    __u32 depth;
    __u32 softirq; /* the last one to begin, + 1 */
    __u64 address; /* see address_of */
    __u64 marked_task;
    Mark marks[MARKS_MAX];
    /* Of the running waking. On its stack, the verifier would follow each of their values through all the rest. */
    WakingPlan plan;
    SampledWait sampled;
    Tick tick;
    __u64 wait_until_ns; /* that of the wait's thread; 0 unless the wait is held for its stack */
    WaitRecord wait;
} SchedCpu;

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, SchedCpu);
} cpus SEC(".maps");

static __always_inline SchedCpu *this_cpu(void)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(&cpus, &zero);
}

/* Cheaper than the kernel's generator. Only its high bits are of use. */
static __always_inline __u64 roll_dice(SchedCpu *cpu)
{
    return cpu->dice = cpu->dice * 6364136223846793005ull + 1442695040888963407ull;
}

static __always_inline int roll_one_in(SchedCpu *cpu, __u32 one_in)
{
    return (roll_dice(cpu) >> 32) * one_in >> 32 == 0;
}

/* Reading the clock twice would add a fifth to a hook, so only some runs are timed, at random. */
static __always_inline __u64 hook_begin(SchedCpu *cpu)
{
    cpu->cost.spent_ns += HOOK_CALL_NS;
    return roll_one_in(cpu, HOOK_TIMED_ONE_IN) ? bpf_ktime_get_ns() : 0;
}

static __always_inline int hook_end(SchedCpu *cpu, __u64 began_ns)
{
    __u64 took_ns = began_ns ? bpf_ktime_get_ns() - began_ns : 0;
    cpu->cost.spent_ns += (took_ns < HOOK_LONGEST_NS ? took_ns : HOOK_LONGEST_NS) * HOOK_TIMED_ONE_IN;
    return 0;
}

/* The verifier allows no arithmetic on a pointer, but forgets what a map's memory holds. */
static __always_inline __u64 address_of(SchedCpu *cpu, const void *pointer)
{
    *(volatile __u64 *)&cpu->address = (__u64)pointer;
    return *(volatile __u64 *)&cpu->address;
}

/* What this occasion stands for if it is sampled, and otherwise 0. */
static __always_inline __u32 draw_weight(SchedCpu *cpu, Pace *pace, __u64 now_ns)
{
    if (sched.is_recording)
        return 1;
    __u32 one_in = draw_one_in(pace, now_ns, CONTROL(allowance), CONTROL(busy_allowance));
    if (!roll_one_in(cpu, one_in))
        return 0;
    __sync_fetch_and_add(&totals.sampled_wakeups, 1);
    return one_in;
}
