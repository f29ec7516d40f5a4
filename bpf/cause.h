/*
 * What a CPU is doing when it wakes a thread. Hooks at the entry and the exit of timers and interrupts keep a stack of
 * marks on each CPU; with no mark, the waker is the current task. Each packet can be a softirq, so where the CPU's
 * preempt_count can be found, that tells of their end, and one hook is enough for them.
 */
#pragma once

#include "bpf/run_queue.h"

#define NAME_KEPT_NS 60000000000ull /* another module may take a function's address */

/* The kernel skips a program that would interrupt itself, so an exit can be missing. A mark ends with its task's turn.
 */
static __always_inline __u64 mark_depth(SchedCpu *cpu)
{
    if (cpu->depth && cpu->marked_task != bpf_get_current_task())
        cpu->depth = 0;
    return cpu->depth;
}

/* The depth rises first, so that an interrupt in between takes the next mark. */
static __always_inline int mark_enter(WakeCause cause, __u64 object, __u64 function)
{
    SchedCpu *cpu = this_cpu();
    __u64 depth = cpu ? mark_depth(cpu) : MARKS_MAX;
    barrier_var(depth);
    if (depth >= MARKS_MAX)
        return 0;
    *(volatile __u64 *)&cpu->marked_task = bpf_get_current_task();
    *(volatile __u32 *)&cpu->depth = (__u32)depth + 1;
    barrier();
    cpu->marks[depth] = (Mark){object, function, cause};
    cpu->cost.spent_ns += 2 * HOOK_CALL_NS;
    return 0;
}

/* Its entry may have been missed. */
static __always_inline int mark_leave(__u64 object)
{
    SchedCpu *cpu = this_cpu();
    for (__u32 depth = 0; cpu && depth < MARKS_MAX && depth < cpu->depth; depth++)
        if (cpu->marks[depth].object == object)
            cpu->depth = depth;
    return 0;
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
    __u64 top = mark_depth(cpu) - 1;
    *key = (WakeupKey){.cause = CAUSE_IRQ};
    barrier_var(top);
    if (top >= MARKS_MAX) {
        if (is_in_softirq(cpu, current))
            name_softirq(key, (__u64)cpu->softirq - 1);
        else if (current->pid && is_on_stack_of(cpu, address_of(cpu, context), current))
            key->cause = CAUSE_TASK;
        else
            __builtin_memcpy(key->waker, "IPI", 4); /* every other interrupt has a handler or a timer */
        return 0;
    }

    const Mark *mark = &cpu->marks[top];
    const struct irqaction *action = (void *)mark->object;
    key->cause = (__u8)mark->cause;
    if (mark->cause == CAUSE_TIMER)
        name_function(key, mark->function, now_ns);
    else if (mark->cause == CAUSE_SOFTIRQ)
        name_softirq(key, mark->object - 1);
    else
        bpf_probe_read_kernel_str(key->waker, sizeof key->waker, BPF_CORE_READ(action, name));
    return mark;
}

SEC("tp_btf/hrtimer_expire_entry")
int mark_hrtimer(__u64 *arguments)
{
    cpu_note_tick();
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
        cpu->cost.spent_ns += HOOK_CALL_NS;
    }
    return 0;
}
