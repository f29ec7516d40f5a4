/*
 * What a CPU is doing when it wakes a thread. Hooks at the entry and the exit of timers and interrupts keep a stack of
 * marks on each CPU; with no mark, the waker is the current task. Each packet can be a softirq, and two hooks on those
 * would cost a busy server 1%, so where the CPU's preempt_count can be found, that tells of them instead.
 */
#pragma once

#include "bpf/thread.h"

#define MARKS_MAX 4
#define NAME_KEPT_NS 60000000000ull /* another module may take a function's address */

/* Calling a program, and the clock readings of one timed run in so many, are outside what those readings show. */
#define HOOK_CALL_NS 70
#define HOOK_TIMED_ONE_IN 64
#define HOOK_LONGEST_NS 200000

typedef struct Mark {
    __u64 object;   /* the timer, the irqaction, or a number from 1 */
    __u64 function; /* a timer's */
    __u64 cause;
} Mark;

typedef struct SchedCpu {
    SchedCost cost; /* first, for the daemon */
    __u32 depth;
    __u32 softirq;       /* the last one to begin, + 1 */
    __u64 address;       /* see address_of */
    __u64 task_in_scope; /* the current task, if its switch found it so */
    Mark marks[MARKS_MAX];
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
    return cpu->cost.dice = cpu->cost.dice * 6364136223846793005ull + 1442695040888963407ull;
}

/* Reading the clock twice would add a fifth to a hook, so only some runs are timed, at random. */
static __always_inline __u64 hook_begin(SchedCpu *cpu)
{
    cpu->cost.spent_ns += HOOK_CALL_NS;
    return roll_dice(cpu) < ~0ull / HOOK_TIMED_ONE_IN ? bpf_ktime_get_ns() : 0;
}

static __always_inline int hook_end(SchedCpu *cpu, __u64 began_ns)
{
    __u64 took_ns = began_ns ? bpf_ktime_get_ns() - began_ns : 0;
    cpu->cost.spent_ns += (took_ns < HOOK_LONGEST_NS ? took_ns : HOOK_LONGEST_NS) * HOOK_TIMED_ONE_IN;
    return 0;
}

/* The depth rises first, so that an interrupt in between takes the next mark. */
static __always_inline int mark_enter(WakeCause cause, __u64 object, __u64 function)
{
    SchedCpu *cpu = this_cpu();
    __u64 depth = cpu ? cpu->depth : MARKS_MAX;
    barrier_var(depth);
    if (depth >= MARKS_MAX)
        return 0;
    *(volatile __u32 *)&cpu->depth = (__u32)depth + 1;
    barrier();
    cpu->marks[depth] = (Mark){object, function, cause};
    cpu->cost.spent_ns += 2 * HOOK_CALL_NS;
    return 0;
}

/* The kernel skips a program that would interrupt itself, so an entry or an exit can be missing. */
static __always_inline int mark_leave(__u64 object)
{
    SchedCpu *cpu = this_cpu();
    for (__u32 depth = 0; cpu && depth < MARKS_MAX && depth < cpu->depth; depth++)
        if (cpu->marks[depth].object == object)
            cpu->depth = depth;
    return 0;
}

/* Softirqs are marked by their number + 1, and interrupts between CPUs by this. */
#define MARK_IPI 64

/* The verifier allows no arithmetic on a pointer, but forgets what a map's memory holds. */
static __always_inline __u64 address_of(SchedCpu *cpu, const void *pointer)
{
    *(volatile __u64 *)&cpu->address = (__u64)pointer;
    return *(volatile __u64 *)&cpu->address;
}

static __always_inline int is_on_stack_of(SchedCpu *cpu, __u64 address, struct task_struct *task)
{
    __u64 bottom = address_of(cpu, task->stack);
    /* It is larger with pages of 64 KiB. The user's registers are at its top. */
    return address - bottom < KERNEL_STACK_LEAST_BYTES ||
           address - bottom < address_of(cpu, (void *)bpf_task_pt_regs(task)) - bottom;
}

typedef struct FunctionName {
    __u64 until_ns;
    char text[WAKER_NAME_SIZE];
} FunctionName;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 512);
    __type(key, __u64);
    __type(value, FunctionName);
} function_names SEC(".maps");

/* A function without a name would be printed as its address, which must not be stored. */
static __always_inline void name_function(WakeupKey *key, __u64 function, __u64 now_ns)
{
    FunctionName fresh = {.until_ns = now_ns + NAME_KEPT_NS}, *name = bpf_map_lookup_elem(&function_names, &function);
    if (!name || now_ns > name->until_ns) {
        bpf_snprintf(fresh.text, sizeof key->waker, "%ps", &function, sizeof function);
        if (fresh.text[0] == '0')
            __builtin_memset(fresh.text, 0, sizeof fresh.text);
        bpf_map_update_elem(&function_names, &function, &fresh, BPF_ANY);
        __builtin_memcpy(key->waker, fresh.text, sizeof key->waker);
    } else
        __builtin_memcpy(key->waker, name->text, sizeof key->waker);
}

#define SOFTIRQ_COUNT 10
#define SHORT_NAME_SIZE 16

static const char softirq_names[SOFTIRQ_COUNT][SHORT_NAME_SIZE] = {"HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                                                   "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU"};

static __always_inline int is_in_softirq(SchedCpu *cpu, struct task_struct *current)
{
    __u32 count = 0;
    if (sched.preempt_count_distance)
        bpf_probe_read_kernel(&count, sizeof count,
                              (void *)(address_of(cpu, current->se.cfs_rq->rq) + sched.preempt_count_distance));
    return count & SERVING_SOFTIRQ;
}

static __always_inline void name_softirq(WakeupKey *key, __u64 number)
{
    key->cause = CAUSE_SOFTIRQ;
    barrier_var(number);
    if (number < SOFTIRQ_COUNT)
        __builtin_memcpy(key->waker, softirq_names[number], SHORT_NAME_SIZE);
    else
        __builtin_memcpy(key->waker, "softirq", 8);
}

/*
 * Fills in the cause and the waker, unless that is a task. Returns the mark, if there is one. `context` is the
 * program's, and lies on the stack that the CPU is using: an interrupt without a mark shows by having its own.
 */
static __always_inline const Mark *cause_find(SchedCpu *cpu, WakeupKey *key, void *context, __u64 now_ns)
{
    struct task_struct *current = bpf_get_current_task_btf();
    __u64 top = (__u64)cpu->depth - 1;
    *key = (WakeupKey){.cause = CAUSE_IRQ};
    barrier_var(top);
    if (top >= MARKS_MAX) {
        if (is_in_softirq(cpu, current))
            name_softirq(key, CONTROL(has_softirq_hook) ? (__u64)cpu->softirq - 1 : SOFTIRQ_COUNT);
        else if (current->pid && is_on_stack_of(cpu, address_of(cpu, context), current))
            key->cause = CAUSE_TASK;
        return 0;
    }

    const Mark *mark = &cpu->marks[top];
    const struct irqaction *action = (void *)mark->object;
    key->cause = (__u8)mark->cause;
    if (mark->cause == CAUSE_TIMER)
        name_function(key, mark->function, now_ns);
    else if (mark->cause == CAUSE_SOFTIRQ)
        name_softirq(key, mark->object - 1);
    else if (mark->object == MARK_IPI)
        __builtin_memcpy(key->waker, "IPI", 4);
    else
        bpf_probe_read_kernel_str(key->waker, sizeof key->waker, BPF_CORE_READ(action, name));
    return mark;
}

SEC("tp_btf/hrtimer_expire_entry")
int mark_hrtimer(__u64 *arguments)
{
    return mark_enter(CAUSE_TIMER, arguments[0], (__u64)((struct hrtimer *)arguments[0])->function);
}

SEC("tp_btf/timer_expire_entry")
int mark_timer(__u64 *arguments)
{
    return mark_enter(CAUSE_TIMER, arguments[0], (__u64)((struct timer_list *)arguments[0])->function);
}

/* The daemon attaches each of the rest to its tracepoints. The first two differ only in that one can interrupt the
 * other. */
SEC("raw_tp")
int unmark_hrtimer(__u64 *arguments)
{
    return mark_leave(arguments[0]);
}

SEC("raw_tp")
int unmark_timer(__u64 *arguments)
{
    return mark_leave(arguments[0]);
}

SEC("raw_tp")
int mark_irq(__u64 *arguments)
{
    return mark_enter(CAUSE_IRQ, arguments[1], 0);
}

SEC("raw_tp")
int unmark_irq(__u64 *arguments)
{
    return mark_leave(arguments[1]);
}

SEC("raw_tp")
int mark_softirq(__u64 *arguments)
{
    return mark_enter(CAUSE_SOFTIRQ, (__u32)arguments[0] + 1, 0);
}

SEC("raw_tp")
int unmark_softirq(__u64 *arguments)
{
    return mark_leave((__u32)arguments[0] + 1);
}

/* In place of those two: it only gives a softirq its name. */
SEC("raw_tp")
int note_softirq(__u64 *arguments)
{
    SchedCpu *cpu = this_cpu();
    if (cpu) {
        cpu->softirq = (__u32)arguments[0] + 1;
        cpu->cost.softirqs++;
        cpu->cost.spent_ns += HOOK_CALL_NS;
    }
    return 0;
}

SEC("raw_tp")
int mark_ipi(void *context __attribute__((unused)))
{
    return mark_enter(CAUSE_IRQ, MARK_IPI, 0);
}

SEC("raw_tp")
int unmark_ipi(void *context __attribute__((unused)))
{
    return mark_leave(MARK_IPI);
}
